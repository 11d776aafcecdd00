#include "server/admin/admin.h"

#include <stdlib.h>

#include "server/admin/observe.h"
#include "server/admin/state.h"
#include "server/process/log.h"

struct admin *admin_create(struct server *server)
{
    size_t size = sizeof(struct admin) + server->config->threads * sizeof(struct observer);
    struct admin *admin = aligned_alloc(_Alignof(struct admin), size);
    if (!admin) {
        log_error("cannot set up statistics: %m");
        return NULL;
    }
    memset(admin, 0, size);
    admin->server = server;
    pthread_mutex_init(&admin->baseline_lock, NULL);
    return admin;
}

bool admin_start(struct admin *admin)
{
    (void)admin;
    return true;
}
void admin_stop(struct admin *admin)
{
    (void)admin;
}
void admin_destroy(struct admin *admin)
{
    if (admin) {
        free(admin->baseline);
    }
    free(admin);
}
void admin_tick(struct worker *worker)
{
    (void)worker;
}
void observe_request(struct session *session, const struct operation *operation)
{
    (void)operation;
    session->worker->requests_until_sample = UINT32_MAX;
}
void observe_batch(struct worker *worker, uint64_t elapsed_ns, unsigned requests)
{
    (void)worker;
    (void)elapsed_ns;
    (void)requests;
}
void observe_opened(const struct connection *connection)
{
    (void)connection;
}
void observe_closed(const struct connection *connection, enum close_reason reason)
{
    (void)connection;
    (void)reason;
}
void observe_eviction(struct worker *worker, const struct item *item)
{
    (void)worker;
    (void)item;
}
