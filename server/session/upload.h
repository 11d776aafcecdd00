/*
 * A value that arrives in pieces. It goes straight into the blob that will hold it or, if it is
 * refused, nowhere; either way the reply comes after its last byte, which proxies depend on. Where
 * memory is scarce or the client is new, it starts in a smaller blob, and moves as it grows.
 * For the session's thread, inside the cache's epoch.
 */
#pragma once

#include "server/session/session.h"

/* For a request with REQUEST_VALUE_PENDING. */
void upload_begin(struct session *session, const struct request *request);
void upload_destroy(struct upload *upload);

/*
 * Returns how much of `input` it took, and makes the session wait if it has no memory for that.
 * Input that lies in upload_room() is not copied.
 */
size_t upload_take(struct session *session, struct span input);
struct iovec upload_room(const struct upload *upload);

const struct ticket *upload_ticket(const struct upload *upload);

/*
 * For one whose ticket waits: about `at_hand` more bytes could be read at once, and if the input
 * has `ended`, no others will come. One that can finish at once need not wait for slow ones.
 * Returns how much unread input the transport should now let pile up, or 0.
 */
size_t upload_note_input(struct upload *upload, size_t at_hand, bool ended);
