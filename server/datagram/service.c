#include "server/datagram/service.h"

#include "server/base/fault.h"
#include "server/command/lookahead.h"
#include "server/datagram/exchange.h"

/* For each worker. A datagram cannot be pushed back, so past these a request is dropped. */
enum {
    PARKED_COUNT_MAX = 512,
    PARKED_BYTES_MAX = 1024 * 1024,
    BLOCKED_MS_MAX = 1000,
};

static void release(struct datagram_service *service, struct exchange *exchange)
{
    if (!list_is_empty(&exchange->in_service)) {
        list_remove(&exchange->in_service);
        service->parked_count--;
        service->parked_bytes -= exchange->charged;
    }
    session_destroy(&exchange->session);
    list_remove(&exchange->driver.node);
    backlog_keep_last(&exchange->kept_input, 0);
    free(exchange);
}

static void drop(struct datagram_service *service, struct exchange *exchange)
{
    counter_add(&service->counters.udp_dropped_overload, 1);
    release(service, exchange);
}

/* ---- Full lanes ---- */

/* An errand that fails is run again shortly, which spares the backends a watch for output. */
static bool retry_lanes(struct errand *errand, struct worker *worker)
{
    struct datagram_service *service = container_of(errand, struct datagram_service, retry);
    bool flushed = true;
    for (struct lane *lane = service->lanes; lane && service->worker; lane = lane->next) {
        flushed &= lane->type->flush(lane);
    }
    list_for_each (node, &service->blocked) {
        struct exchange *exchange = container_of(node, struct exchange, driver.node);
        if (exchange->lane->type->reserve(exchange->lane)) {
            list_remove(node);
            worker_schedule(worker, &exchange->driver);
        } else if (worker->now_ms > exchange->blocked_ms + BLOCKED_MS_MAX) {
            drop(service, exchange);
        }
    }
    service->retrying = !flushed || !list_is_empty(&service->blocked);
    return !service->retrying;
}

static void retry_later(struct datagram_service *service)
{
    if (!service->retrying) {
        service->retrying = true;
        counter_add(&service->counters.udp_send_stalls, 1);
        worker_post(service->worker, &service->retry);
    }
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
                  (session->task ? session->task->held : 0);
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
        worker_schedule(service->worker, &exchange->driver);
    } else if (state == EXCHANGE_BLOCKED) {
        exchange->blocked_ms = service->worker->now_ms;
        list_append(&service->blocked, &exchange->driver.node);
        retry_later(service);
    }
}

static void resume(struct chore *driver)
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
        *exchange = (struct exchange){.driver.run = resume};
        list_init(&exchange->driver.node);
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
    service->spare = state == EXCHANGE_DONE ? exchange : NULL;
    if (state != EXCHANGE_DONE) {
        park(service, exchange, state);
    }
}

static void look_ahead(const struct worker *worker, const struct arrival *arrivals, unsigned count)
{
    struct lookahead lookahead;
    lookahead.count = 0;
    for (const struct arrival *arrival = arrivals; arrival < arrivals + count; arrival++) {
        uint16_t request_id;
        struct span payload;
        if (udp_parse_request(arrival->datagram, &request_id, &payload)) {
            lookahead_add(&lookahead, worker, (struct parser){.framing = FRAMING_AUTO}, payload);
        }
    }
    lookahead_load(&lookahead, worker);
}

void service_answer(struct lane *lane, const struct arrival *arrivals, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        if (i % CACHE_PREFETCH_MAX == 0 && count - i > 1) {
            look_ahead(lane->service->worker, &arrivals[i], MIN(count - i, CACHE_PREFETCH_MAX));
        }
        answer(lane, &arrivals[i].route, arrivals[i].datagram);
    }
    flush_lane(lane);
}

void service_init(struct datagram_service *service)
{
    *service = (struct datagram_service){.retry.run = retry_lanes};
    list_init(&service->parked);
    list_init(&service->blocked);
}

void service_add_lane(struct datagram_service *service, struct lane *lane)
{
    lane->service = service;
    lane->next = service->lanes;
    service->lanes = lane;
}

void service_abandon(struct datagram_service *service)
{
    list_for_each (node, &service->parked) {
        release(service, container_of(node, struct exchange, in_service));
    }
    if (service->spare) {
        release(service, service->spare);
        service->spare = NULL;
    }
}
