/* `stats hotkeys`. Each worker keeps the hot keys among its own samples. For any worker. */
#pragma once

#include "server/admin/call.h"

call_handler hotkeys_report;

/* `operation` is a sample that stands for `requests` requests. */
void hotkeys_note(struct worker *worker, const struct operation *operation, uint32_t requests);
/* Lets old samples fade. Call it at least once a second. */
void hotkeys_age(struct worker *worker);
