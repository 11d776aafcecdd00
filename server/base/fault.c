#include "server/base/fault.h"

#if RINGCACHE_TEST_HOOKS

#include <stdatomic.h>
#include <string.h>

static atomic_uint periods[FAULT_COUNT];

bool fault_configure(const char *settings)
{
#define X(id, name) name,
    static char *const names[] = {FAULTS(X) nullptr};
#undef X
    char *copy = strdup(settings);
    bool known = copy != nullptr;
    for (char *rest = copy, *value; known && *rest != '\0';) {
        int fault = getsubopt(&rest, names, &value);
        known = fault >= 0;
        if (known) {
            unsigned period = value ? strtoul(value, nullptr, 10) : 1;
            atomic_store_explicit(&periods[fault], period, memory_order_relaxed);
        }
    }
    free(copy);
    return known;
}

bool fault_is_on(enum fault fault)
{
    return atomic_load_explicit(&periods[fault], memory_order_relaxed) > 0;
}

bool fault_strikes(enum fault fault)
{
    static thread_local unsigned seed = 1;
    unsigned period = atomic_load_explicit(&periods[fault], memory_order_relaxed);
    return period > 0 && rand_r(&seed) % period == 0;
}

#endif
