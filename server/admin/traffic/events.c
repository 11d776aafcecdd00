/* The lines that watchers receive. Each is made by the worker that saw the event. */
#include <inttypes.h>
#include <netdb.h>

#include "server/admin/traffic/watch.h"

struct key_text {
    char text[DUMP_KEY_MAX + 1];
};

static const char *encode_key(struct key_text *room, const char *bytes, size_t len)
{
    *dump_uri_key(room->text, (struct span){bytes, len}) = '\0';
    return room->text;
}

/* ---- Requests ---- */

/* Like memcached, this reports the lookup that a write starts with as well. */
static void publish_lookup(struct watch_hub *hub, const struct session *session,
                           const struct operation *operation, const char *key)
{
    const struct result *result = &operation->result;
    uint8_t class_id = 0;
    uint32_t len = 0;
    if (operation->request->command != COMMAND_GET &&
        operation->request->command != COMMAND_INSPECT) {
        class_id = operation->found_class;
        len = operation->found_len;
    } else if (result->outcome == OUTCOME_OK && !(result->flags & RESULT_CREATED)) {
        class_id = result->class_id;
        len = result->value_len;
    }
    watch_publish(hub, WATCH_FETCHERS, "type=item_get key=%s status=%s clsid=%u cfd=%d size=%u",
                  key, class_id > 0 ? "found" : "not_found", class_id, session->id, len);
}

static void publish_store(struct watch_hub *hub, const struct session *session,
                          const struct operation *operation, const char *key)
{
    static const char *const statuses[OUTCOME_COUNT] = {
        [OUTCOME_OK] = "stored",
        [OUTCOME_EXISTS] = "exists",
        [OUTCOME_NOT_FOUND] = "not_found",
        [OUTCOME_TOO_LARGE] = "too_large",
        [OUTCOME_NO_MEMORY_TO_STORE] = "no_memory",
    };
    static const char *const modes[] = {
        [STORE_SET] = "set",       [STORE_ADD] = "add",         [STORE_REPLACE] = "replace",
        [STORE_APPEND] = "append", [STORE_PREPEND] = "prepend", [STORE_CAS] = "cas",
    };
    const struct worker *worker = session->worker;
    const struct request *request = operation->request;
    const char *status = statuses[operation->result.outcome];
    bool sets_expiry = request->mode != STORE_APPEND && request->mode != STORE_PREPEND;
    cache_time expiry = clock_expiry(worker->context.clock, worker->context.now,
                                     sets_expiry ? request->exptime : 0);
    watch_publish(hub, WATCH_MUTATIONS,
                  "type=item_store key=%s status=%s cmd=%s ttl=%u clsid=%u cfd=%d size=%u", key,
                  status ? status : "not_stored", modes[request->mode],
                  MAX(expiry, worker->context.now) - worker->context.now,
                  operation->result.class_id, session->id, request->value_len);
}

void publish_request(void *hub, const struct session *session, const struct operation *operation)
{
    const struct request *request = operation->request;
    bool stored = request->command == COMMAND_STORE;
    bool deleted = request->command == COMMAND_DELETE && operation->result.outcome == OUTCOME_OK &&
                   !(request->modifiers & REQUEST_INVALIDATE);
    if (!watch_wants(hub, WATCH_FETCHERS | (stored ? WATCH_MUTATIONS : 0) |
                              (deleted ? WATCH_DELETIONS : 0))) {
        return;
    }
    struct key_text room;
    const char *key = encode_key(&room, operation->key.bytes, operation->key.len);
    if (watch_wants(hub, WATCH_FETCHERS)) {
        publish_lookup(hub, session, operation, key);
    }
    if (stored && watch_wants(hub, WATCH_MUTATIONS)) {
        publish_store(hub, session, operation, key);
    }
    if (deleted && watch_wants(hub, WATCH_DELETIONS)) {
        watch_publish(hub, WATCH_DELETIONS, "type=deleted key=%s cmd=%s clsid=%u size=%u", key,
                      request->dialect == DIALECT_META ? "md" : "delete", operation->found_class,
                      operation->found_len);
    }
}

void publish_eviction(void *hub, struct worker *worker, const struct item *item)
{
    struct key_text room;
    int64_t now = worker->context.now;
    watch_publish(hub, WATCH_EVICTIONS,
                  "type=eviction key=%s fetch=%s ttl=%" PRId64 " la=%" PRId64 " clsid=%u size=%u",
                  encode_key(&room, item->key, item->key_len),
                  item->marks & ITEM_FETCHED ? "yes" : "no",
                  item->expiry == EXPIRY_NEVER ? -1 : item->expiry - now,
                  MAX(now - item->last_access, 0), item->class_id, item->value_len);
}

/* ---- Connections ---- */

static const char *reason_of(const struct connection *connection)
{
    return connection->close_reason == CLOSE_NORMAL ? " reason=normal"
           : connection->close_reason == CLOSE_IDLE ? " reason=idle_timeout"
                                                    : " reason=error";
}

void publish_connection(void *hub, const struct connection *connection)
{
    if (!watch_wants(hub, WATCH_CONNECTIONS)) {
        return;
    }
    const char *type = connection->closed ? "conn_close" : "conn_new";
    bool local = connection->listener->transport == TRANSPORT_UNIX;
    char host[ADDRESS_TEXT_SIZE] = "";
    char port[sizeof "65535"] = "0";
    union peer_address peer;
    if (connection->carrier->type->peer(connection, &peer)) {
        getnameinfo(&peer.any, sizeof peer, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV);
    }
    watch_publish(hub, WATCH_CONNECTIONS, "type=%s rip=%s rport=%s transport=%s%s cfd=%d", type,
                  local ? "unix" : host, port, local ? "local" : "tcp",
                  connection->closed ? reason_of(connection) : "", connection->session.id);
}
