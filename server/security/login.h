/* Logins: the file of -Y for the text dialects, and SASL under -S for the binary one. */
#pragma once

#include "server/command/session.h"

/* For the main thread, when -Y or -S was given. Logs the cause of a failure. */
struct login_realm *login_realm_create(const struct config *config);
void login_realm_destroy(struct login_realm *realm);
/* Reads the file of -Y again and logs what changed; on failure, the old one stays in use. */
void login_realm_reload(struct login_realm *realm);

/*
 * Answers a SASL command, or any request at all while `session->logged_in` is false. The request's
 * value is NULL if it was too long to keep. `server->realm` may be NULL.
 */
void login_serve(struct session *session, const struct request *request);
/* Frees `session->login`, which may be NULL. */
void login_destroy(struct login *login);
