/* The user of -u. For the main thread alone. */
#pragma once

#include <sys/types.h>

struct identity {
    uid_t user;
    gid_t group;
};

/*
 * Who the server will run as: whoever runs it now, unless that is root, and then `name`, or nobody
 * if that is nullptr. Logs the cause if there is no such user.
 */
bool identity_find(const char *name, struct identity *identity);
/* Becomes `identity` for good. Logs the cause of a failure. */
bool identity_assume(const struct identity *identity);
/* Makes and removes files as `identity` from now on, and returns the one to go back to. */
struct identity identity_use_for_files(struct identity identity);
