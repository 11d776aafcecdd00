/* Logins: the file of -Y for the text dialects, and SASL under -S for the binary one. */
#pragma once

#include "server/session/session.h"

/* For the main thread, when -Y or -S was given. Logs the cause of a failure. */
struct login_realm *login_realm_create(const struct config *config);
void login_realm_destroy(struct login_realm *realm);
/* Reads the file of -Y again and logs what changed; on failure, the old one stays in use. */
void login_realm_reload(struct login_realm *realm);

/* Has every session log in before it is served. */
void login_realm_register(struct login_realm *realm, struct hooks *hooks);
