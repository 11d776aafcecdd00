/* The statistics in Prometheus's text format. */
#pragma once

#include "server/admin/admin.h"

/* It has no commands, but times a sample of requests. */
extern const struct subject metrics_subject;

struct service_times;

/* Any thread, given that subject's state. The caller frees the text. nullptr if there is no memory.
 */
char *metrics_render(const struct service_times *times);
