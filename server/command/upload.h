/*
 * A value that arrives in pieces. It goes straight into the blob that will hold it or, if it is
 * refused, nowhere; either way the reply comes after its last byte, which proxies depend on.
 * For the session's thread, inside the cache's epoch.
 */
#pragma once

#include "server/command/session.h"

/* For a request with OPTION_VALUE_PENDING. The session may have to wait for the upload quota. */
void upload_begin(struct session *session, const struct request *request);
void upload_destroy(struct upload *upload);

/* Returns how much of `input` it took. Input that lies in upload_room() is not copied. */
size_t upload_take(struct session *session, struct span input);
struct iovec upload_room(const struct upload *upload);

/* Whether it occupies some of the quota. */
bool upload_holds_memory(const struct upload *upload);
/* When it last advanced by a worthwhile share of its length. */
uint64_t upload_progress_ms(const struct upload *upload);

/* Offers the quota to `worker->waiting_uploads`. Call it every few milliseconds while any wait. */
void upload_admit_waiting(struct worker *worker);
