/*
 * memcached's commands for tuning its slabs and LRU lists. There is nothing of the kind to tune, so
 * these check their arguments, answer as it would, and change nothing. For any worker.
 */
#pragma once

#include "server/admin/call.h"

call_handler tune_slabs_reassign, tune_automove, tune_automove_ratio, tune_automove_window;
call_handler tune_lru_shares, tune_lru_mode, tune_lru_temporary_ttl;
call_handler tune_crawler_switch, tune_crawler_sleep, tune_crawler_limit;
