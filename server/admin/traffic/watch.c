#include "server/admin/traffic/watch.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

#include "server/admin/pending_call.h"
#include "server/admin/traffic/traffic.h"
#include "server/memory/plan.h"

enum {
    WATCHERS_MAX = 20,
    WATCH_LINE_MAX = WATCH_EVENT_MAX + 4 * DECIMAL_MAX,
};

struct watcher {
    struct pending_call call;
    struct watch_hub *hub;
    unsigned topics;
    struct alarm alarm;

    /* The hub's lock guards these. */
    struct list in_hub;
    struct output lines;
    uint64_t skipped;
};

/* With the lock held, after a watcher has come or gone. */
static void count_watchers(struct watch_hub *hub)
{
    unsigned count = 0;
    unsigned topics = 0;
    list_for_each (node, &hub->watchers) {
        topics |= container_of(node, struct watcher, in_hub)->topics;
        count++;
    }
    counter_set(&hub->admin->watchers, count);
    atomic_store_explicit(&hub->topics, topics, memory_order_relaxed);
    admin_set_interests(hub, (topics & WATCH_REQUESTS ? INTEREST_REQUESTS : 0) |
                                 (topics & WATCH_EVICTIONS ? INTEREST_EVICTIONS : 0));
}

/* ---- Publishing ---- */

/* All watchers together may keep half of what clients may borrow. */
static bool has_room(const struct watcher *watcher)
{
    size_t most = plan_quarter(cache_room(watcher->hub->admin->commons.cache).limit) / 2;
    return watcher->lines.len == 0 ||
           (!output_is_full(&watcher->lines) && watcher->hub->buffered < most);
}

static void offer(struct watcher *watcher, struct span line)
{
    struct watch_hub *hub = watcher->hub;
    /* Once one is lost, so are all until the watcher is told, which keeps the gap in its place. */
    if (watcher->skipped > 0 || !has_room(watcher)) {
        watcher->skipped++;
        counter_add(&hub->admin->watcher_lines_skipped, 1);
        return;
    }
    size_t before = watcher->lines.len;
    output_append(&watcher->lines, line.bytes, line.len);
    hub->buffered += watcher->lines.len - before;
    counter_add(&hub->admin->watcher_lines_sent, 1);
    alarm_raise(&watcher->alarm);
}

void watch_publish(struct watch_hub *hub, enum watch_topic topic, const char *format, ...)
{
    char event[WATCH_EVENT_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(event, sizeof event, format, arguments);
    va_end(arguments);

    struct timeval now;
    gettimeofday(&now, nullptr);
    char line[WATCH_LINE_MAX];
    char *serial = line + sprintf(line, "ts=%ld.%06ld gid=", (long)now.tv_sec, (long)now.tv_usec);

    pthread_mutex_lock(&hub->lock);
    char *end = put_text(put_decimal(serial, ++hub->last_event), " ");
    end = put_text(put_text(end, event), "\n");
    list_for_each (node, &hub->watchers) {
        struct watcher *watcher = container_of(node, struct watcher, in_hub);
        if (watcher->topics & topic) {
            offer(watcher, (struct span){line, end - line});
        }
    }
    pthread_mutex_unlock(&hub->lock);
}

/* ---- On the watcher's own worker ---- */

static void hear_alarm(struct alarm *alarm)
{
    struct watcher *watcher = container_of(alarm, struct watcher, alarm);
    pthread_mutex_lock(&watcher->hub->lock);
    watcher->call.pending.held = watcher->lines.allocated;
    pthread_mutex_unlock(&watcher->hub->lock);
    pending_wake(&watcher->call.pending);
}

static enum pending_state pass_on(struct pending *pending, struct session *session)
{
    struct watcher *watcher = container_of(pending, struct watcher, call.pending);
    struct output *lines = &watcher->lines;
    pthread_mutex_lock(&watcher->hub->lock);
    while (lines->len > 0 && !output_is_full(&session->output)) {
        struct blob *none;
        struct span front = output_front(lines, &none);
        output_append(&session->output, front.bytes, front.len);
        output_consume(lines, front.len);
        watcher->hub->buffered -= front.len;
    }
    pending->held = lines->allocated;
    bool drained = lines->len == 0;
    if (drained && watcher->skipped > 0) {
        char line[WATCH_LINE_MAX];
        output_append(&session->output, line,
                      sprintf(line, "skipped=%" PRIu64 "\n", watcher->skipped));
        watcher->skipped = 0;
    }
    session->output.failed |= lines->failed;
    pthread_mutex_unlock(&watcher->hub->lock);
    return drained ? PENDING_WAIT : PENDING_MORE;
}

static void leave(struct pending *pending)
{
    struct watcher *watcher = container_of(pending, struct watcher, call.pending);
    struct watch_hub *hub = watcher->hub;
    pthread_mutex_lock(&hub->lock);
    list_remove(&watcher->in_hub);
    hub->buffered -= watcher->lines.len;
    count_watchers(hub);
    pthread_mutex_unlock(&hub->lock);

    alarm_cancel(&watcher->alarm);
    output_clear(&watcher->lines);
    pending_call_free(pending);
}

/* False if a name is unknown. */
static bool read_topics(const struct call *call, unsigned *topics)
{
    static const struct {
        const char *name;
        unsigned topic;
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
    *topics = call->count == 0 ? WATCH_FETCHERS : 0;
    for (unsigned i = 0; i < call->count; i++) {
        size_t row = 0;
        while (row < count && !word_is(call->arguments[i], names[row].name)) {
            row++;
        }
        if (row == count) {
            return false;
        }
        *topics |= names[row].topic;
    }
    return true;
}

/* With the lock held. */
static struct verdict join(struct watch_hub *hub, const struct call *call, unsigned topics)
{
    static const struct pending_type type = {.reply = pass_on, .destroy = leave, .endless = true};
    if (counter_read(&hub->admin->watchers) >= WATCHERS_MAX) {
        return refused("WATCHER_TOO_MANY log watcher limit reached");
    }
    struct watcher *watcher = pending_call_start(call, &type, sizeof *watcher);
    if (!watcher) {
        return refused("WATCHER_FAILED failed to add log watcher");
    }
    watcher->hub = hub;
    watcher->topics = topics;
    watcher->lines.limit = MAX(call->config->watcher_buffer_size, WATCH_LINE_MAX);
    output_append(&watcher->lines, "OK\r\n", strlen("OK\r\n"));
    hub->buffered += watcher->lines.len;
    alarm_init(&watcher->alarm, &call->session->worker->loop, hear_alarm);
    list_init(&watcher->in_hub);
    list_append(&hub->watchers, &watcher->in_hub);
    count_watchers(hub);
    return ANSWERED;
}

static struct verdict watch_start(const struct call *call)
{
    unsigned topics;
    if (!call->config->allow_watch) {
        return refused("CLIENT_ERROR watch commands not allowed");
    }
    if (call->session->datagram) {
        return NEEDS_STREAM;
    }
    if (!read_topics(call, &topics)) {
        return refused("ERROR");
    }
    struct watch_hub *hub = call->state;
    pthread_mutex_lock(&hub->lock);
    struct verdict verdict = join(hub, call, topics);
    pthread_mutex_unlock(&hub->lock);
    return verdict;
}

static void start(void *state, struct admin *admin)
{
    struct watch_hub *hub = state;
    *hub = (struct watch_hub){admin, .lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&hub->watchers);
}

const struct subject watch_subject = {
    .commands = (const struct call_row[]){{"watch", watch_start}, {nullptr, nullptr}},
    .observer = {.request = publish_request,
                 .eviction = publish_eviction,
                 .connection = publish_connection},
    .state_size = sizeof(struct watch_hub),
    .start = start,
};
