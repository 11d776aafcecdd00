/*
 * The rest of a long get line whose first replies are going unread. Most clients write a whole
 * line before they read, so if we stopped reading too, both ends would wait for ever. The spool
 * comes after the connection's backlog. Only the worker's thread may call these.
 */
#pragma once

#include "server/base/backlog.h"
#include "server/session/session.h"

struct spool {
    struct session *session;
    struct output bytes;
    struct ticket ticket;
    size_t allowed;
    bool has_whole_line;
    bool refused; /* so the line's other keys are dropped */
};

/* nullptr if there is no memory. */
struct spool *spool_create(struct session *session);
void spool_destroy(struct spool *spool);

/* Finds room for more of the line, if there is any. Call it whenever the session's driver runs. */
void spool_make_room(struct spool *spool);
bool spool_wants_input(const struct spool *spool);
/* Whether the line is unfinished, and waiting will bring no room for it. */
bool spool_is_full(const struct spool *spool);

/* These two are false if there is no memory. */
bool spool_append(struct spool *spool, struct span input);
/* Moves a few KiB from a spool that is not empty. */
bool spool_refill(struct spool *spool, struct backlog *backlog);

/* Drops the keys that are not served yet. The line's answer then ends in an error. */
void spool_refuse(struct spool *spool, struct backlog *backlog);
