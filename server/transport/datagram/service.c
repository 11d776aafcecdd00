#include "server/transport/datagram/service.h"

#include "server/base/fault.h"
#include "server/session/lookahead.h"
#include "server/session/pending.h"
#include "server/transport/datagram/exchange.h"

/* For each worker. A datagram cannot be pushed back, so past these a request is dropped. */
enum {
    PARKED_COUNT_MAX = 512,
    PARKED_BYTES_MAX = 1024 * 1024,
    BLOCKED_MS_MAX = 1000,
};

/* Its session has been destroyed. */
static void release(struct datagram_service *service, struct exchange *exchange)
{
    if (!list_is_empty(&exchange->in_service)) {
        list_remove(&exchange->in_service);
        service->parked_count--;
        service->parked_bytes -= exchange->charged;
    }
    job_cancel(&exchange->driver);
    backlog_keep_last(&exchange->kept_input, 0);
    free(exchange);
}

static void drop(struct datagram_service *service, struct exchange *exchange)
{
    session_destroy(&exchange->session);
    counter_add(&service->counters.udp_dropped_overload, 1);
    release(service, exchange);
}

/* ---- Full lanes ---- */

/* Retrying spares the backends a watch for output. */
static void retry_lanes(struct job *job)
{
    struct datagram_service *service = container_of(job, struct datagram_service, retry);
    struct loop *loop = &service->worker->loop;
    bool flushed = true;
    for (struct lane *lane = service->lanes; lane; lane = lane->next) {
        flushed &= lane->type->flush(lane);
    }
    list_for_each (node, &service->blocked) {
        struct exchange *exchange = container_of(node, struct exchange, driver.node);
        if (exchange->lane->type->reserve(exchange->lane)) {
            list_remove(node);
            loop_defer(loop, &exchange->driver);
        } else if (loop->now_ms > exchange->blocked_ms + BLOCKED_MS_MAX) {
            drop(service, exchange);
        }
    }
    if (!flushed || !list_is_empty(&service->blocked)) {
        loop_retry(loop, job);
    }
}

static void retry_later(struct datagram_service *service)
{
    counter_add(&service->counters.udp_send_stalls, list_is_empty(&service->retry.node));
    loop_retry(&service->worker->loop, &service->retry);
}

static void flush_lane(struct lane *lane)
{
    if (!lane->type->flush(lane)) {
        retry_later(lane->service);
    }
}

/* ---- Parked requests ---- */

/* Brings a parked exchange's share of the limits up to date. False if they are exceeded. */
static bool charge(struct datagram_service *service, struct exchange *exchange)
{
    const struct session *session = &exchange->session;
    size_t held = sizeof *exchange + exchange->kept_input.capacity + session->output.allocated +
                  pendings_size(session);
    service->parked_bytes += held - exchange->charged;
    exchange->charged = held;
    return service->parked_count <= PARKED_COUNT_MAX && service->parked_bytes <= PARKED_BYTES_MAX;
}

/* Arranges for a parked exchange to go on, or ends it. */
static void settle(struct datagram_service *service, struct exchange *exchange,
                   enum exchange_state state)
{
    if (state == EXCHANGE_DONE) {
        release(service, exchange);
    } else if (state == EXCHANGE_FAILED || !charge(service, exchange)) {
        drop(service, exchange);
    } else if (state == EXCHANGE_YIELDED) {
        loop_defer(&service->worker->loop, &exchange->driver);
    } else if (state == EXCHANGE_BLOCKED) {
        exchange->blocked_ms = service->worker->loop.now_ms;
        list_append(&service->blocked, &exchange->driver.node);
        retry_later(service);
    }
}

static void resume(struct job *driver)
{
    struct exchange *exchange = container_of(driver, struct exchange, driver);
    struct lane *lane = exchange->lane;
    settle(lane->service, exchange, exchange_advance(exchange));
    flush_lane(lane);
}

static void park(struct datagram_service *service, struct exchange *exchange,
                 enum exchange_state state)
{
    list_append(&service->parked, &exchange->in_service);
    service->parked_count++;
    counter_add(&service->counters.udp_requests_parked, 1);
    bool kept = exchange->input.len == 0 || backlog_append(&exchange->kept_input, exchange->input);
    exchange->input = backlog_span(&exchange->kept_input);
    settle(service, exchange, kept ? state : EXCHANGE_FAILED);
}

/* ---- Requests ---- */

static struct exchange *create_exchange(void)
{
    struct exchange *exchange = fallible_malloc(sizeof *exchange);
    if (exchange) {
        *exchange = (struct exchange){};
        job_init(&exchange->driver, resume);
        list_init(&exchange->in_service);
    }
    return exchange;
}

static void answer(struct lane *lane, const union route *route, struct span datagram)
{
    struct datagram_service *service = lane->service;
    counter_add(&service->counters.udp_datagrams_received, 1);
    counter_add(&service->worker->counters.bytes_read, datagram.len);

    uint16_t request_id;
    struct span payload;
    if (!udp_parse_request(datagram, &request_id, &payload)) {
        counter_add(&service->counters.udp_dropped_malformed, 1);
        return;
    }
    struct exchange *exchange = service->spare ? service->spare : create_exchange();
    if (!exchange) {
        counter_add(&service->counters.udp_dropped_overload, 1);
        return;
    }
    exchange_begin(exchange, lane, route, request_id, payload);
    enum exchange_state state = exchange_advance(exchange);
    service->spare = state == EXCHANGE_DONE ? exchange : nullptr;
    if (state == EXCHANGE_DONE) {
        job_cancel(&exchange->driver); /* a pending request may have woken it on the way */
    } else {
        park(service, exchange, state);
    }
}

static void look_ahead(const struct worker *worker, const struct datagram *datagrams,
                       unsigned count)
{
    struct lookahead lookahead;
    lookahead.count = 0;
    for (unsigned i = 0; i < count; i++) {
        uint16_t request_id;
        struct span payload;
        if (udp_parse_request(datagrams[i].bytes, &request_id, &payload)) {
            lookahead_add(&lookahead, worker, (struct parser){.framing = FRAMING_AUTO}, payload);
        }
    }
    lookahead_load(&lookahead, worker);
}

void service_answer(struct lane *lane, const struct datagram *datagrams, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        if (i % CACHE_PREFETCH_MAX == 0 && count - i > 1) {
            look_ahead(lane->service->worker, &datagrams[i], MIN(count - i, CACHE_PREFETCH_MAX));
        }
        answer(lane, &datagrams[i].route, datagrams[i].bytes);
    }
    flush_lane(lane);
}

void service_init(struct datagram_service *service)
{
    *service = (struct datagram_service){};
    job_init(&service->retry, retry_lanes);
    list_init(&service->parked);
    list_init(&service->blocked);
}

void service_add_lane(struct datagram_service *service, struct lane *lane)
{
    lane->service = service;
    lane->next = service->lanes;
    service->lanes = lane;
}

bool service_start(struct datagram_service *service, struct worker *worker)
{
    service->worker = worker;
    for (struct lane *lane = service->lanes; lane; lane = lane->next) {
        if (lane->type->start && !lane->type->start(lane, &worker->loop)) {
            return false;
        }
    }
    return true;
}

void service_stop(struct datagram_service *service)
{
    job_cancel(&service->retry);
    list_for_each (node, &service->parked) {
        struct exchange *exchange = container_of(node, struct exchange, in_service);
        session_destroy(&exchange->session);
        release(service, exchange);
    }
    free(service->spare);
    service->spare = nullptr;
}
