#include "core/memory/shelf.h"

enum {
    LOOKS_MAX = 8 /* enough for a client that writes values of a few sizes */
};

struct retired *shelf_clear(struct shelf *shelf)
{
    /* Pairs with put_back(). */
    return atomic_exchange_explicit(&shelf->oldest, nullptr, memory_order_acquire);
}

static void put_back(struct shelf *shelf, struct retired *oldest)
{
    atomic_store_explicit(&shelf->oldest, oldest, memory_order_release);
}

void shelf_put(struct shelf *shelf, struct retired *retired)
{
    struct retired *oldest = shelf_clear(shelf);
    *(oldest ? &shelf->newest->next : &oldest) = retired;
    shelf->newest = retired;
    put_back(shelf, oldest);
}

/* Asking touches a cache line of every thread, so the answer is kept. */
static bool is_out_of_sight(struct shelf *shelf, const struct epochs *epochs, uint64_t epoch)
{
    if (epoch > shelf->safe_epoch) {
        uint64_t oldest = epoch_oldest(epochs);
        shelf->safe_epoch = oldest == EPOCH_OUTSIDE ? epoch : oldest;
    }
    return epoch <= shelf->safe_epoch;
}

static bool suits(const struct retired *retired, size_t size)
{
    /* Pairs with blob_release(). */
    return retired->size == size &&
           atomic_load_explicit(retired->refcount, memory_order_acquire) == 1;
}

struct retired *shelf_take(struct shelf *shelf, const struct epochs *epochs, size_t size,
                           struct retired **unwanted)
{
    struct retired *oldest = shelf_clear(shelf);
    struct retired *passed = nullptr;
    struct retired *next = oldest;
    for (unsigned looks = 1; next && is_out_of_sight(shelf, epochs, next->epoch); looks++) {
        if (suits(next, size)) {
            *(passed ? &passed->next : &oldest) = next->next;
            shelf->newest = next->next ? shelf->newest : passed;
            put_back(shelf, oldest);
            return next;
        }
        passed = next;
        next = next->next;
        if (looks == LOOKS_MAX) {
            passed->next = nullptr;
            *unwanted = oldest;
            oldest = next;
            break;
        }
    }
    put_back(shelf, oldest);
    return nullptr;
}
