#include "server/transport/flow/flows.h"

#include "server/base/fault.h"
#include "server/base/log.h"
#include "server/transport/flow/flow.h"

enum {
    BUCKETS_MAX = 64 * 1024,
    /* As long as Linux waits at least. Clients may delay an acknowledgement nearly as much. */
    ACK_PATIENCE_MS = 200,
    /* Only the kernel notices a client that has vanished. */
    IDLE_MS = 10 * 1000,
    /* Or the connection tracker, which hears nothing meanwhile, would forget it. */
    TAKEN_MAX_MS = 24 * 60 * 60 * 1000,
    /* About as long as Linux goes on sending to a client that it cannot reach. */
    STRANDED_MAX_MS = 15 * 60 * 1000,
    SILENT_MS = 50,
    INSPECTIONS_PER_TICK = 256, /* each may take system calls */
};

/* ---- The table ---- */

static struct flow **bucket_of(const struct flows *flows, const struct flow_key *key)
{
    uint64_t hash =
        cache_hash(flows->streams->worker->context.thread, (const char *)key, sizeof *key);
    return &flows->buckets[hash & flows->bucket_mask];
}

/* Where the flow is linked from, or would be. */
static struct flow **find(struct flow **bucket, const struct flow_key *key)
{
    while (*bucket && memcmp(&(*bucket)->key, key, sizeof *key) != 0) {
        bucket = &(*bucket)->next_in_bucket;
    }
    return bucket;
}

static struct flow_key key_of_route(const struct frame_route *route)
{
    struct flow_key key = {
        .client_port = route->client.port,
        .server_port = route->server.port,
        .ether_type = htons(route->ipv6 ? ETH_P_IPV6 : ETH_P_IP),
    };
    memcpy(key.client, route->client.ip, sizeof key.client);
    memcpy(key.server, route->server.ip, sizeof key.server);
    return key;
}

struct flow_key flow_key_of(const struct socket_addresses *addresses)
{
    struct rule_address client = rule_address_of(&addresses->client.any);
    struct rule_address server = rule_address_of(&addresses->server.any);
    struct flow_key key = {
        .client_port = htons(address_port(&addresses->client.any)),
        .server_port = htons(address_port(&addresses->server.any)),
        .ether_type = server.ether_type,
    };
    memcpy(key.client, client.words, sizeof key.client);
    memcpy(key.server, server.words, sizeof key.server);
    return key;
}

struct flow *flow_create(struct flows *flows, struct socket_connection *socket,
                         const struct socket_addresses *addresses)
{
    struct worker *worker = flows->streams->worker;
    struct flow_key key = flow_key_of(addresses);
    struct flow *flow =
        budget_covers(&worker->budget, sizeof *flow) ? fallible_malloc(sizeof *flow) : nullptr;
    if (!flow || !program_divert(flows->program, &key, flows->index)) {
        free(flow);
        return nullptr;
    }
    struct flow **bucket = bucket_of(flows, &key);
    *flow = (struct flow){
        .next_in_bucket = *bucket,
        .socket = socket,
        .key = key,
        .heard_ms = worker->loop.now_ms,
        .flows = flows,
        .addresses = *addresses,
    };
    *bucket = socket->loan.flow = flow;
    list_init(&flow->in_flows);
    list_append(&flows->all, &flow->in_flows);
    flows->count++;
    worker->budget.fixed += sizeof *flow;
    return flow;
}

void flow_destroy(struct flow *flow)
{
    struct flows *flows = flow->flows;
    program_stop_diverting(flows->program, &flow->key);
    *find(bucket_of(flows, &flow->key), &flow->key) = flow->next_in_bucket;
    list_remove(&flow->in_flows);
    flows->count--;
    flow->socket->loan.flow = nullptr;
    flows->streams->worker->budget.fixed -= sizeof *flow;
    free(flow);
}

/* ---- Segments that a flow cannot take ---- */

/* If all its checksums are left to an offload, the client will get through no other way. */
static void note_damage(struct flow *flow)
{
    if (flow && !flow->queue) {
        log_seldom(
            "--xdp-tcp: a segment had a wrong checksum; on veth, run `ethtool -K PEER tx off`");
        offer_end_badly(flow);
    }
}

/* It came to the wrong worker, and may not reach the kernel before its own has let the flow go. */
struct misdelivery {
    struct job job;
    struct flows *owner;
    struct flows *receiver;
    struct packet packet;
    bool damaged;
    char bytes[];
};

static void let_flow_go(struct job *job)
{
    struct misdelivery *misdelivery = container_of(job, struct misdelivery, job);
    struct flows *flows = misdelivery->owner;
    struct flow_key key = key_of_route(&misdelivery->packet.route);
    struct flow *flow = *find(bucket_of(flows, &key), &key);
    if (misdelivery->damaged) {
        note_damage(flow);
    } else {
        bool is_taken = flow && flow->queue;
        if (flow && !is_taken) {
            offer_move(flow, misdelivery->receiver);
        }
        if (!is_taken || flow_give_back(flow, RETURN_OTHER_QUEUE)) {
            kernel_inject(&flows->kernel, &misdelivery->packet);
        }
    }
    free(misdelivery);
}

/* For a packet of no flow here. It may have been on its way when its flow went back. */
static void pass_on(struct flows *flows, const struct flow_key *key, const struct packet *packet,
                    bool damaged)
{
    unsigned owner;
    if (!program_find_worker(flows->program, key, &owner) || owner == flows->index) {
        if (!damaged) {
            kernel_inject(&flows->kernel, packet);
        }
        return;
    }
    struct misdelivery *misdelivery = fallible_malloc(sizeof *misdelivery + packet->whole.len);
    if (misdelivery) {
        *misdelivery = (struct misdelivery){
            {.run = let_flow_go}, &flows->peers[owner], flows, *packet, damaged};
        misdelivery->packet.whole.bytes =
            memcpy(misdelivery->bytes, packet->whole.bytes, packet->whole.len);
        loop_post(&flows->streams->worker->peers[owner].loop, &misdelivery->job);
    }
}

/* ---- Receiving ---- */

struct received {
    struct packet *packet;
    enum frame_verdict verdict;
    struct tcp_segment segment;
    struct flow_key key;
    struct flow **bucket;
};

static void receive(struct flows *flows, struct queue *queue, const struct received *received)
{
    struct flow *flow = *find(received->bucket, &received->key);
    const struct packet *packet = received->packet;
    if (!flow) {
        pass_on(flows, &received->key, packet, received->verdict != FRAME_VALID);
    } else if (received->verdict != FRAME_VALID) {
        note_damage(flow);
    } else if (!(flow->queue || flow_take(flow, queue, packet, &received->segment)) ||
               !flow_receive(flow, packet, &received->segment)) {
        kernel_inject(&flows->kernel, packet);
    }
}

static void prefetch_range(const void *start, size_t size)
{
    for (size_t at = 0; start && at < size; at += CACHE_LINE) {
        __builtin_prefetch((const char *)start + at);
    }
}

/* Each pass starts the loads that the next one needs, so that their misses overlap. */
void flows_receive(struct flows *flows, struct queue *queue, struct queue_counters *counters,
                   struct packet *packets, unsigned count)
{
    struct received batch[QUEUE_BATCH_MAX];
    struct received *end = batch;
    for (struct packet *packet = packets; packet < packets + count; packet++) {
        end->packet = packet;
        end->verdict = tcp_parse(packet, &end->segment);
        counter_add(&counters->dropped_checksum, end->verdict == FRAME_BAD_CHECKSUM);
        if (end->verdict == FRAME_MALFORMED) {
            counter_add(&counters->dropped_malformed, 1);
            continue;
        }
        end->key = key_of_route(&packet->route);
        end->bucket = bucket_of(flows, &end->key);
        __builtin_prefetch(end++->bucket);
    }
    for (const struct received *each = batch; each < end; each++) {
        prefetch_range(*each->bucket, offsetof(struct flow, flows));
    }
    for (const struct received *each = batch; each < end; each++) {
        if (*each->bucket) {
            prefetch_range((*each->bucket)->socket, sizeof(struct connection));
        }
    }
    for (const struct received *each = batch; each < end; each++) {
        receive(flows, queue, each);
    }
    streams_serve_inputs(flows->streams);
}

/* ---- The worker's share ---- */

static void inspect(struct flow *flow, uint64_t now_ms)
{
    bool idle = now_ms - flow->heard_ms >= IDLE_MS;
    if (!flow->queue) {
        if (idle) {
            offer_end(flow);
        }
    } else if (flow->stranded_ms && now_ms - flow->stranded_ms >= STRANDED_MAX_MS) {
        connection_close(flow_connection(flow), CLOSE_ERROR);
    } else if (flow->stranded_ms) {
        flow_give_back(flow, flow->stranded_for);
    } else if (idle || now_ms - flow->taken_ms >= TAKEN_MAX_MS) {
        flow_give_back(flow, RETURN_IDLE);
    } else if (now_ms - flow->heard_ms >= SILENT_MS &&
               socket_has_dropped(flow->socket->source.fd, &flow->frozen)) {
        flow_give_back(flow, RETURN_OTHER_PATH);
    }
}

static void review(struct job *job)
{
    struct flows *flows = container_of(job, struct flows, each_tick);
    const struct loop *loop = &flows->streams->worker->loop;
    unsigned stride = flows->count / INSPECTIONS_PER_TICK + 1;
    unsigned position = loop->ticks;
    list_for_each (node, &flows->all) {
        struct flow *flow = container_of(node, struct flow, in_flows);
        bool has_turn = position++ % stride == 0;
        if (flow->queue && !flow->stranded_ms && tcp_in_flight(&flow->frozen.tcp) > 0 &&
            loop->now_ms - flow->unacknowledged_since_ms >= ACK_PATIENCE_MS) {
            flow_give_back(flow, RETURN_LATE_ACK);
        } else if (has_turn) {
            inspect(flow, loop->now_ms);
        }
    }
}

bool flows_open(struct flows *flows)
{
    size_t buckets = 1;
    while (buckets < MIN(2 * (size_t)flows->config->max_connections, BUCKETS_MAX)) {
        buckets *= 2;
    }
    flows->bucket_mask = buckets - 1;
    flows->carrier = (struct carrier){&flow_carrier_type, .bypasses_kernel = true};
    list_init(&flows->all);
    return kernel_link_open(&flows->kernel) && socket_may_freeze() &&
           (flows->buckets = calloc(buckets, sizeof(void *)));
}

void flows_close(struct flows *flows)
{
    kernel_link_close(&flows->kernel);
    free(flows->buckets);
}

void flows_start(struct flows *flows, struct streams *streams, struct socket_carrier *sockets)
{
    flows->streams = streams;
    flows->sockets = sockets;
    streams->worker->budget.fixed += (flows->bucket_mask + 1) * sizeof(void *);
    offer_start(flows);
    loop_recur(&streams->worker->loop, EACH_TICK, &flows->each_tick, review);
}

void flows_stop(struct flows *flows)
{
    if (flows->sockets) {
        flows->streams->worker->budget.fixed -= (flows->bucket_mask + 1) * sizeof(void *);
        job_cancel(&flows->each_tick);
        flows->sockets = nullptr;
    }
}
