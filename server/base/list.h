/* An intrusive circular list. A node can leave without knowing its list. One thread per list. */
#pragma once

#include <stddef.h>

#define container_of(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

/* Both a list's head and its members. Alone, it points to itself. */
struct list {
    struct list *next;
    struct list *previous;
};

static inline void list_init(struct list *node)
{
    node->next = node->previous = node;
}

/* For a member: true if it is in no list. */
static inline bool list_is_empty(const struct list *node)
{
    return node->next == node;
}

static inline void list_remove(struct list *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
    list_init(node);
}

/* Does nothing if `node` is in a list already. */
static inline void list_append(struct list *head, struct list *node)
{
    if (list_is_empty(node)) {
        *node = (struct list){head, head->previous};
        head->previous->next = node;
        head->previous = node;
    }
}

/* Makes `to`, which need not be initialized, the head of all that `from` held. */
static inline void list_take(struct list *to, struct list *from)
{
    list_init(to);
    list_append(from, to);
    list_remove(from);
}

/* The loop's body may remove `node`, and no other. */
#define list_for_each(node, head)                                                          \
    for (struct list * (node) = (head)->next, *following = (node)->next; (node) != (head); \
         (node) = following, following = (node)->next)
