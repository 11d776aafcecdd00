#include "server/admin/metrics/http.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <microhttpd.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "server/admin/metrics/metrics.h"
#include "server/base/log.h"

enum {
    CONNECTIONS_MAX = 16,
    CONNECTION_MEMORY = 16 * 1024,
    IDLE_SECONDS = 5,
};

/*
 * The library is loaded only for --metrics. Distributions link it with GnuTLS and all that needs,
 * which every server would otherwise pay for in resident memory.
 */
#define LIBRARY_NAME "libmicrohttpd.so.12"
#define LIBRARY_FUNCTIONS(X)           \
    X(MHD_start_daemon)                \
    X(MHD_stop_daemon)                 \
    X(MHD_create_response_from_buffer) \
    X(MHD_add_response_header)         \
    X(MHD_queue_response)              \
    X(MHD_destroy_response)

struct http_server {
    const struct service_times *times;
    struct MHD_Daemon *daemon;
    pthread_mutex_t lock; /* guards `serving`, and is held while the cache is read */
    bool serving;
#define X(function) typeof(function) *(function);
    LIBRARY_FUNCTIONS(X)
#undef X
};

/* It stays loaded until the process ends. */
static bool load_library(struct http_server *http)
{
    void *library = dlopen(LIBRARY_NAME, RTLD_NOW);
    bool loaded = library != nullptr;
#define X(function) loaded = loaded && (http->function = dlsym(library, #function)) != nullptr;
    LIBRARY_FUNCTIONS(X)
#undef X
    if (!loaded) {
        log_error("--metrics needs libmicrohttpd: %s", dlerror());
    }
    return loaded;
}

/* Takes `body`, which came from malloc() or is nullptr. Answering MHD_NO closes the connection. */
static enum MHD_Result respond(const struct http_server *http, struct MHD_Connection *connection,
                               unsigned status, char *body)
{
    struct MHD_Response *response =
        body ? http->MHD_create_response_from_buffer(strlen(body), body, MHD_RESPMEM_MUST_FREE)
             : nullptr;
    if (!response) {
        free(body);
        return MHD_NO;
    }
    http->MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                                  "text/plain; version=0.0.4; charset=utf-8");
    http->MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    enum MHD_Result queued = http->MHD_queue_response(connection, status, response);
    http->MHD_destroy_response(response);
    return queued;
}

static enum MHD_Result respond_with_state(struct http_server *http,
                                          struct MHD_Connection *connection, bool metrics)
{
    unsigned status = MHD_HTTP_OK;
    char *body;
    pthread_mutex_lock(&http->lock);
    if (http->serving) {
        body = metrics ? metrics_render(http->times) : strdup("ok\n");
    } else {
        status = MHD_HTTP_SERVICE_UNAVAILABLE;
        body = strdup("starting or stopping\n");
    }
    pthread_mutex_unlock(&http->lock);
    return respond(http, connection, status, body);
}

/*
 * Answering at the first call, before any body, makes the library close the connection afterwards.
 * So scrapers do not sit on the few connections that there are.
 */
static enum MHD_Result serve(void *context, struct MHD_Connection *connection, const char *path,
                             const char *method, [[maybe_unused]] const char *version,
                             [[maybe_unused]] const char *upload,
                             [[maybe_unused]] size_t *upload_len,
                             [[maybe_unused]] void **request_state)
{
    struct http_server *http = context;
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0) {
        return respond(http, connection, MHD_HTTP_METHOD_NOT_ALLOWED, strdup("use GET\n"));
    }
    bool metrics = strcmp(path, "/metrics") == 0;
    if (metrics || strcmp(path, "/healthz") == 0) {
        return respond_with_state(http, connection, metrics);
    }
    return respond(http, connection, MHD_HTTP_NOT_FOUND, strdup("try /metrics or /healthz\n"));
}

static bool start_daemon(struct http_server *http, const struct listener *listener)
{
    /* The library closes the socket that it is given. */
    int fd = fcntl(listener->fd, F_DUPFD_CLOEXEC, 0);
    if (fd >= 0) {
        // clang-format off
        http->daemon = http->MHD_start_daemon(
            MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, nullptr, nullptr, serve, http,
            MHD_OPTION_LISTEN_SOCKET, fd,
            MHD_OPTION_CONNECTION_LIMIT, (unsigned)CONNECTIONS_MAX,
            MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY,
            MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
            MHD_OPTION_END);
        // clang-format on
    }
    if (!http->daemon) {
        log_error("cannot serve metrics on %s: %m", listener->name);
    }
    return http->daemon != nullptr;
}

struct http_server *http_start(struct admin *admin, const struct listener *listener)
{
    const struct service_times *times = admin_register(admin, &metrics_subject);
    struct http_server *http = times ? malloc(sizeof *http) : nullptr;
    if (!http) {
        log_error("cannot serve metrics: %m");
        return nullptr;
    }
    *http = (struct http_server){.times = times, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!load_library(http) || !start_daemon(http, listener)) {
        free(http);
        return nullptr;
    }
    return http;
}

void http_set_serving(struct http_server *http, bool serving)
{
    pthread_mutex_lock(&http->lock);
    http->serving = serving;
    pthread_mutex_unlock(&http->lock);
}

void http_stop(struct http_server *http)
{
    http->MHD_stop_daemon(http->daemon);
    free(http);
}
