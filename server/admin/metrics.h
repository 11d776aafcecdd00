/* The statistics in Prometheus's text format. Any thread may call this. */
#pragma once

#include "server/server.h"

/* The caller frees the text. NULL if there is no memory. */
char *metrics_render(const struct server *server);
