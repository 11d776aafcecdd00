/*
 * A file of `user:password` lines, as docs/security.md describes it. A loaded list never changes,
 * so any thread may check against it.
 */
#pragma once

#include "proto/request.h"

enum {
    PASSWORDS_ERROR_SIZE = 128
};

/* On failure returns nullptr, with the cause in `error`. The cause never quotes the file. */
struct passwords *passwords_load(const char *path, char error[PASSWORDS_ERROR_SIZE]);
/* The same, but it logs the cause. */
struct passwords *passwords_load_or_log(const char *path);
void passwords_free(struct passwords *passwords);

enum password_end {
    PASSWORD_ENDS_WITH_LINE,
    PASSWORD_MAY_END_AT_COLON, /* for files in which more fields follow it */
};

/* The time it takes says nothing of the list but its number of users. */
bool passwords_check(const struct passwords *passwords, struct span user, struct span password,
                     enum password_end end);

/* The number of lines that `passwords` has and `other` lacks. */
unsigned passwords_count_new(const struct passwords *passwords, const struct passwords *other);
