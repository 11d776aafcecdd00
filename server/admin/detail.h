/*
 * `stats detail`: requests by key prefix. Each worker counts in a table of its own, so that turning
 * it on shares no cache line between them. For any worker.
 */
#pragma once

#include "server/admin/call.h"

struct observer;

call_handler detail_serve;
void detail_note(struct worker *worker, const struct operation *operation);
void detail_forget(struct observer *observer);
