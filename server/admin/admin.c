#include "server/admin/admin.h"

#include <stdlib.h>

#include "server/admin/detail.h"
#include "server/admin/http.h"
#include "server/admin/watch.h"
#include "server/process/log.h"

struct admin *admin_create(struct server *server)
{
    unsigned threads = server->config->threads;
    size_t size = sizeof(struct admin) + threads * sizeof(struct observer);
    struct admin *admin = aligned_alloc(_Alignof(struct admin), size);
    if (!admin) {
        log_error("cannot set up statistics: %m");
        return NULL;
    }
    *admin = (struct admin){
        .server = server,
        .detail_enabled = server->config->detail_enabled,
        .baseline_lock = PTHREAD_MUTEX_INITIALIZER,
        .watch.lock = PTHREAD_MUTEX_INITIALIZER,
    };
    list_init(&admin->watch.members);
    for (unsigned i = 0; i < threads; i++) {
        admin->observers[i] =
            (struct observer){.seed = i, .sample_interval = 1, .sample_weight = 1};
        list_init(&admin->observers[i].bookmarks);
        list_init(&admin->observers[i].turnstile.waiting);
    }
    watch_update_demand(admin);
    return admin;
}

bool admin_start(struct admin *admin)
{
    if (admin->server->listeners.metrics.fd < 0) {
        return true;
    }
    admin->http = http_start(admin->server);
    return admin->http != NULL;
}

void admin_set_serving(struct admin *admin, bool serving)
{
    if (admin->http) {
        http_set_serving(admin->http, serving);
    }
}

void admin_destroy(struct admin *admin)
{
    if (!admin) {
        return;
    }
    if (admin->http) {
        http_stop(admin->http);
    }
    for (unsigned i = 0; i < admin->server->config->threads; i++) {
        free(admin->observers[i].hot_keys);
        detail_forget(&admin->observers[i]);
    }
    free(admin->baseline);
    free(admin);
}
