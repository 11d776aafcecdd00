/* Shorthands for the tests of proto/. */
#pragma once

#include <criterion/criterion.h>
#include <string.h>

#include "proto/parser.h"

static inline struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

/* `text` must be exactly one request. */
static inline void parse_one(const char *text, struct request *request)
{
    struct parser parser = {};
    cr_assert_eq(parser_next(&parser, span_of(text), PARSER_HOLD_MAX, request), strlen(text), "%s",
                 text);
}
