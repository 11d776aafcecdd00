#include "server/admin/watch.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

#include "server/admin/answer.h"
#include "server/memory/plan.h"

enum {
    WATCHERS_MAX = 20,
    WATCH_LINE_MAX = WATCH_EVENT_MAX + 4 * DECIMAL_MAX,
};

struct watcher {
    struct task task;
    struct worker *worker;
    struct session *session; /* for that worker alone; NULL once it has ended */
    unsigned streams;

    /* The hub's lock guards these. */
    struct list in_hub;
    struct output lines;
    uint64_t skipped;
    struct errand alarm;
    bool alarm_posted;
};

static struct watch_hub *hub_of(const struct watcher *watcher)
{
    return &watcher->worker->server->admin->watch;
}

void watch_update_demand(struct admin *admin)
{
    struct watch_hub *hub = &admin->watch;
    pthread_mutex_lock(&hub->lock);
    unsigned streams = 0;
    list_for_each (node, &hub->members) {
        streams |= container_of(node, struct watcher, in_hub)->streams;
    }
    bool detail = atomic_load_explicit(&admin->detail_enabled, memory_order_relaxed);
    atomic_store_explicit(&hub->streams, streams, memory_order_relaxed);
    atomic_store_explicit(&admin->server->observe_all, detail || streams & WATCH_REQUESTS,
                          memory_order_relaxed);
    pthread_mutex_unlock(&hub->lock);
}

/* ---- Publishing ---- */

/* All watchers together may keep half of what clients may borrow. */
static bool has_room(const struct watcher *watcher)
{
    size_t most = plan_quarter(cache_room(watcher->worker->server->cache).limit) / 2;
    return watcher->lines.len == 0 ||
           (!output_is_full(&watcher->lines) && hub_of(watcher)->buffered < most);
}

static void offer(struct watcher *watcher, struct span line)
{
    struct watch_hub *hub = hub_of(watcher);
    /* Once one is lost, so are all until the watcher is told, which keeps the gap in its place. */
    if (watcher->skipped > 0 || !has_room(watcher)) {
        watcher->skipped++;
        counter_add(&hub->skipped, 1);
        return;
    }
    size_t before = watcher->lines.len;
    output_append(&watcher->lines, line.bytes, line.len);
    hub->buffered += watcher->lines.len - before;
    counter_add(&hub->sent, 1);
    if (!watcher->alarm_posted) {
        watcher->alarm_posted = true;
        worker_post(watcher->worker, &watcher->alarm);
    }
}

void watch_publish(struct admin *admin, enum watch_stream stream, const char *format, ...)
{
    char event[WATCH_EVENT_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(event, sizeof event, format, arguments);
    va_end(arguments);

    struct timeval now;
    gettimeofday(&now, NULL);
    char line[WATCH_LINE_MAX];
    char *serial = line + sprintf(line, "ts=%ld.%06ld gid=", (long)now.tv_sec, (long)now.tv_usec);

    struct watch_hub *hub = &admin->watch;
    pthread_mutex_lock(&hub->lock);
    char *end = put_text(put_decimal(serial, ++hub->last_event), " ");
    end = put_text(put_text(end, event), "\n");
    list_for_each (node, &hub->members) {
        struct watcher *watcher = container_of(node, struct watcher, in_hub);
        if (watcher->streams & stream) {
            offer(watcher, (struct span){line, end - line});
        }
    }
    pthread_mutex_unlock(&hub->lock);
}

/* ---- On the watcher's own worker ---- */

static bool hear_alarm(struct errand *errand, struct worker *worker)
{
    (void)worker;
    struct watcher *watcher = container_of(errand, struct watcher, alarm);
    if (!watcher->session) {
        free(watcher);
        return true;
    }
    pthread_mutex_lock(&hub_of(watcher)->lock);
    watcher->alarm_posted = false;
    watcher->task.held = watcher->lines.allocated;
    pthread_mutex_unlock(&hub_of(watcher)->lock);
    session_wake(watcher->session);
    return true;
}

static enum task_state pass_on(struct task *task, struct session *session)
{
    struct watcher *watcher = container_of(task, struct watcher, task);
    struct output *lines = &watcher->lines;
    pthread_mutex_lock(&hub_of(watcher)->lock);
    while (lines->len > 0 && !output_is_full(&session->output)) {
        struct blob *none;
        struct span front = output_front(lines, &none);
        output_append(&session->output, front.bytes, front.len);
        output_consume(lines, front.len);
        hub_of(watcher)->buffered -= front.len;
    }
    task->held = lines->allocated;
    bool drained = lines->len == 0;
    if (drained && watcher->skipped > 0) {
        char line[WATCH_LINE_MAX];
        output_append(&session->output, line,
                      sprintf(line, "skipped=%" PRIu64 "\n", watcher->skipped));
        watcher->skipped = 0;
    }
    session->output.failed |= lines->failed;
    pthread_mutex_unlock(&hub_of(watcher)->lock);
    return drained ? TASK_WAIT : TASK_MORE;
}

static void leave(struct task *task)
{
    struct watcher *watcher = container_of(task, struct watcher, task);
    struct watch_hub *hub = hub_of(watcher);
    pthread_mutex_lock(&hub->lock);
    list_remove(&watcher->in_hub);
    hub->buffered -= watcher->lines.len;
    counter_set(&hub->watchers, counter_read(&hub->watchers) - 1);
    pthread_mutex_unlock(&hub->lock);
    watch_update_demand(watcher->worker->server->admin);

    output_clear(&watcher->lines);
    watcher->session = NULL;
    if (!watcher->alarm_posted) {
        free(watcher);
    }
}

/* False if a name is unknown. */
static bool read_streams(const struct call *call, unsigned *streams)
{
    static const struct {
        const char *name;
        unsigned stream;
    } names[] = {
        {"fetchers", WATCH_FETCHERS},
        {"mutations", WATCH_MUTATIONS},
        {"deletions", WATCH_DELETIONS},
        {"evictions", WATCH_EVICTIONS},
        {"connevents", WATCH_CONNECTIONS},
        /* These tell of parts that only memcached has, and stay silent. */
        {"rawcmds", 0},
        {"sysevents", 0},
        {"proxyreqs", 0},
        {"proxyevents", 0},
        {"proxyuser", 0},
    };
    const size_t count = sizeof names / sizeof *names;
    *streams = call->count == 0 ? WATCH_FETCHERS : 0;
    for (unsigned i = 0; i < call->count; i++) {
        size_t row = 0;
        while (row < count && !word_is(call->arguments[i], names[row].name)) {
            row++;
        }
        if (row == count) {
            return false;
        }
        *streams |= names[row].stream;
    }
    return true;
}

static bool join(struct watcher *watcher)
{
    struct watch_hub *hub = hub_of(watcher);
    pthread_mutex_lock(&hub->lock);
    bool room = counter_read(&hub->watchers) < WATCHERS_MAX;
    if (room) {
        list_append(&hub->members, &watcher->in_hub);
        counter_add(&hub->watchers, 1);
    }
    pthread_mutex_unlock(&hub->lock);
    return room;
}

const char *watch_start(const struct call *call)
{
    unsigned streams;
    if (!call->config->allow_watch) {
        return "CLIENT_ERROR watch commands not allowed";
    }
    if (call->session->datagram) {
        return ANSWER_NEEDS_STREAM;
    }
    if (!read_streams(call, &streams)) {
        return "ERROR";
    }
    struct watcher *watcher = call_allocate(sizeof *watcher);
    if (!watcher) {
        return "WATCHER_FAILED failed to add log watcher";
    }
    size_t buffer_size = MAX(call->config->watcher_buffer_size, WATCH_LINE_MAX);
    *watcher = (struct watcher){
        .task = {.step = pass_on, .destroy = leave, .endless = true},
        .worker = call->session->worker,
        .session = call->session,
        .streams = streams,
        .lines.limit = buffer_size,
        .alarm.run = hear_alarm,
    };
    list_init(&watcher->in_hub);
    if (!join(watcher)) {
        free(watcher);
        return "WATCHER_TOO_MANY log watcher limit reached";
    }
    watch_update_demand(call->admin);
    session_start_task(call->session, &watcher->task);
    return "OK";
}
