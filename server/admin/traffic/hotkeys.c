/* Each worker keeps the hot keys among its own samples, and a report merges them. */
#include <stdio.h>
#include <stdlib.h>

#include "proto/dump.h"
#include "server/admin/pending_call.h"
#include "server/admin/traffic/hot_table.h"
#include "server/admin/traffic/traffic.h"

enum {
    KEYS_SHOWN = 20,        /* for each measure */
    FADED_SECONDS = 5 * 60, /* by then nothing is left of any load */
};

/* So that a rate describes about the last ten seconds. */
static const float kept_each_second = 0.9F;

struct hot_keys {
    struct hot_table tables[HOT_MEASURE_COUNT];
    /* The time that the loads cover, faded as they are: a load over this is a rate. */
    float window_ms;
    uint64_t window_end_ms;
    cache_time faded_at;
};

/* ---- Sampling ---- */

static uint32_t value_bytes(const struct operation *operation)
{
    if (operation->request->command == COMMAND_STORE) {
        return operation->request->value_len;
    }
    return operation->result.value ? operation->result.value_len : 0;
}

/* The state is a pointer for each worker, which is nullptr until its first sample. */
static struct hot_keys **keys_of(void *state, unsigned worker)
{
    return (struct hot_keys **)state + worker;
}

static void note_sample(void *state, struct worker *worker, const struct operation *operation,
                        uint32_t requests)
{
    struct hot_keys *hot = *keys_of(state, worker->index);
    if (!hot) {
        hot = *keys_of(state, worker->index) = calloc(1, sizeof *hot);
        if (!hot) {
            return;
        }
        hot->window_end_ms = worker->loop.now_ms;
        hot->faded_at = worker->context.now;
    }
    /* Any key may be drawn once by chance, so its first sample counts as just one request. */
    struct hot_load one = {{1, (float)(operation->key.len + value_bytes(operation))}};
    struct hot_load all = hot_load_scaled(one, (float)requests);
    for (unsigned measure = 0; measure < HOT_MEASURE_COUNT; measure++) {
        hot_table_add(&hot->tables[measure], measure, &operation->key, all, one);
    }
}

static void fade(void *state, struct worker *worker)
{
    struct hot_keys *hot = *keys_of(state, worker->index);
    if (!hot) {
        return;
    }
    hot->window_ms += (float)(worker->loop.now_ms - hot->window_end_ms);
    hot->window_end_ms = worker->loop.now_ms;
    if (worker->context.now <= hot->faded_at) {
        return;
    }
    float factor = 1;
    for (uint32_t seconds = MIN(worker->context.now - hot->faded_at, FADED_SECONDS); seconds > 0;
         seconds--) {
        factor *= kept_each_second;
    }
    hot->faded_at = worker->context.now;
    hot->window_ms *= factor;
    for (unsigned measure = 0; measure < HOT_MEASURE_COUNT; measure++) {
        hot_table_fade(&hot->tables[measure], factor);
    }
}

/* ---- The report ---- */

struct survey {
    struct pending_call call;
    void *state;
    struct hot_table rates[HOT_MEASURE_COUNT]; /* per second, over all workers */
};

static int visit(struct pending *pending, struct worker *worker)
{
    struct survey *survey = container_of(pending, struct survey, call.pending);
    const struct hot_keys *hot = *keys_of(survey->state, worker->index);
    if (!hot) {
        return tour_onward(worker);
    }
    fade(survey->state, worker);
    float per_second = 1000 / MAX(hot->window_ms, 1000);
    for (unsigned measure = 0; measure < HOT_MEASURE_COUNT; measure++) {
        const struct hot_table *table = &hot->tables[measure];
        for (unsigned i = 0; i < HOT_ENTRIES; i++) {
            struct key key = hot_table_key(table, i);
            struct hot_load rate = hot_load_scaled(table->entries[i].load, per_second);
            if (key.len > 0) {
                hot_table_add(&survey->rates[measure], measure, &key, rate, rate);
            }
        }
    }
    return tour_onward(worker);
}

/* Returns a free entry if all are. */
static unsigned heaviest(const struct hot_table *table, enum hot_measure measure)
{
    unsigned best = 0;
    for (unsigned i = 1; i < HOT_ENTRIES; i++) {
        if (table->entries[i].load.of[measure] > table->entries[best].load.of[measure]) {
            best = i;
        }
    }
    return best;
}

/* Takes a key out of both tables, so that it gets one line. */
static void forget(struct survey *survey, uint64_t hash)
{
    for (unsigned measure = 0; measure < HOT_MEASURE_COUNT; measure++) {
        struct hot_table *table = &survey->rates[measure];
        for (unsigned i = 0; i < HOT_ENTRIES; i++) {
            if (table->hashes[i] == hash) {
                table->entries[i].load = (struct hot_load){};
            }
        }
    }
}

static void show_hottest(struct survey *survey, struct session *session, enum hot_measure measure)
{
    static const char *const names[] = {"most_requests_", "most_bytes_"};
    const struct hot_table *table = &survey->rates[measure];
    for (unsigned rank = 1; rank <= KEYS_SHOWN; rank++) {
        unsigned index = heaviest(table, measure);
        const struct hot_entry *entry = &table->entries[index];
        struct hot_load rate = entry->load;
        if (rate.of[measure] <= 0) {
            return;
        }
        forget(survey, table->hashes[index]);

        char name[sizeof "most_requests_" + DECIMAL_MAX];
        *put_decimal(put_text(name, names[measure]), rank) = '\0';
        char value[DUMP_KEY_MAX + 160];
        char *out = put_text(value, "key=");
        out = dump_readable_key(out, (struct span){entry->key, entry->key_len});
        out += sprintf(out, " requests_per_sec=%.2f bytes_per_sec=%.0f", rate.of[HOT_REQUESTS],
                       rate.of[HOT_BYTES]);
        answer_stat(session, &survey->call.request, name, (struct span){value, out - value});
    }
}

static enum pending_state reply(struct pending *pending, struct session *session)
{
    struct survey *survey = container_of(pending, struct survey, call.pending);
    if (!pending_call_has_toured(&survey->call)) {
        return PENDING_WAIT;
    }
    for (unsigned measure = 0; measure < HOT_MEASURE_COUNT; measure++) {
        show_hottest(survey, session, measure);
    }
    session_answer(session, &survey->call.request, OUTCOME_OK);
    return PENDING_DONE;
}

static struct verdict take_survey(const struct call *call)
{
    static const struct pending_type type = {.reply = reply,
                                             .visit = visit,
                                             .came_home = pending_call_has_gathered,
                                             .destroy = pending_call_free};
    if (!call->config->allow_dump) {
        return refused("CLIENT_ERROR stats hotkeys not allowed");
    }
    struct survey *survey = pending_call_start(call, &type, sizeof *survey);
    if (!survey) {
        return NO_MEMORY;
    }
    survey->state = call->state;
    return ANSWERED;
}

static void stop(void *state, unsigned worker)
{
    free(*keys_of(state, worker));
}

const struct subject hotkeys_subject = {
    .reports = (const struct call_row[]){{"hotkeys", take_survey}, {nullptr, nullptr}},
    .observer = {.sample = note_sample, .tick = fade},
    .size_per_worker = sizeof(struct hot_keys *),
    .stop = stop,
};
