/* The subjects that observe clients and their requests. */
#pragma once

#include "server/admin/admin.h"

/* `stats conns`: the listeners, and every worker's connections. */
extern const struct subject conns_subject;
/* `stats detail`: requests by key prefix. */
extern const struct subject detail_subject;
extern const struct subject hotkeys_subject;
/* `watch`: connections that receive a line for each event. */
extern const struct subject watch_subject;
