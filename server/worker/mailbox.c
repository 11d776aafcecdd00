#include "server/worker/mailbox.h"

#include <sys/eventfd.h>
#include <unistd.h>

bool mailbox_open(struct mailbox *mailbox)
{
    atomic_init(&mailbox->newest, NULL);
    mailbox->bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    return mailbox->bell >= 0;
}

void mailbox_close(struct mailbox *mailbox)
{
    close(mailbox->bell);
}

void mailbox_post(struct mailbox *mailbox, struct errand *errand)
{
    struct errand *newest = atomic_load_explicit(&mailbox->newest, memory_order_relaxed);
    do {
        errand->next = newest;
        /* Release: pairs with the exchange in mailbox_collect(). */
    } while (!atomic_compare_exchange_weak_explicit(&mailbox->newest, &newest, errand,
                                                    memory_order_release, memory_order_relaxed));
    /* Whoever posted first has rung, and the receiver takes everything at once. */
    if (!newest) {
        mailbox_ring(mailbox);
    }
}

void mailbox_ring(const struct mailbox *mailbox)
{
    eventfd_write(mailbox->bell, 1);
}

struct errand *mailbox_collect(struct mailbox *mailbox)
{
    if (!atomic_load_explicit(&mailbox->newest, memory_order_relaxed)) {
        return NULL;
    }
    /* Acquire: pairs with the release in mailbox_post(). */
    struct errand *newest = atomic_exchange_explicit(&mailbox->newest, NULL, memory_order_acquire);
    struct errand *oldest = NULL;
    while (newest) {
        struct errand *errand = newest;
        newest = errand->next;
        errand->next = oldest;
        oldest = errand;
    }
    return oldest;
}
