/* Replies to operators' commands. For the session's own worker. */
#pragma once

#include "server/command/session.h"

#define ANSWER_BAD_FORMAT "CLIENT_ERROR bad command line format"
#define ANSWER_NO_MEMORY "SERVER_ERROR out of memory"
#define ANSWER_NEEDS_STREAM "CLIENT_ERROR this command needs a stream connection"

static inline struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

/* Adds CRLF. */
void answer_line(struct session *session, const char *line);
/* A line of one word and one number. */
void answer_count(struct session *session, const char *word, uint64_t number);

void answer_stat(struct session *session, const struct request *request, const char *name,
                 struct span value);
void answer_number(struct session *session, const struct request *request, const char *name,
                   uint64_t value);
