/* Sizes as people write them, in options and in commands. Any thread may call this. */
#pragma once

#include <stdint.h>

/* Each is 1024 times the one before it. */
#define SIZE_SUFFIXES "bkmgtp"

/*
 * Reads "64", "1228.8", "1.5g", "64Mi", "64 MB" and "64MiB". A bare number counts `unit`s, and a
 * fraction of a byte is dropped.
 */
bool size_parse(const char *text, uint64_t unit, uint64_t *bytes);
