/* Prints the results as a table or as JSON. Main thread. */
#pragma once

#include "bench/load/options.h"
#include "bench/load/tally.h"
#include "bench/load/usage.h"

void report_print(const struct options *options, const struct tally *tally,
                  const struct usage *usage);
