/* Runs config_parse() for the tests, and catches what it logs. */
#pragma once

#include "server/config/config.h"

#define ARGUMENTS(...) ((char *[]){"ringcached", __VA_ARGS__, nullptr})

/* The config of arguments that must be valid. It lasts until the next parse. */
const struct config *accepted(char *const argv[]);
/* Checks that the arguments are refused, with a message that holds `cause`. */
void expect_refusal(char *const argv[], const char *cause);
/* What the last parse logged. */
const char *logged(void);
/* Checks one row of `stats settings`. */
void expect_setting(const struct config *config, const char *name, const char *value);
