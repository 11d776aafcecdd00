#include "server/admin/hotkeys.h"

#include <stdio.h>
#include <stdlib.h>

#include "proto/dump.h"
#include "server/admin/answer.h"
#include "server/admin/hot_table.h"
#include "server/admin/state.h"
#include "server/admin/trip.h"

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

void hotkeys_note(struct worker *worker, const struct operation *operation, uint32_t requests)
{
    struct observer *observer = observer_of(worker);
    if (!observer->hot_keys) {
        observer->hot_keys = calloc(1, sizeof *observer->hot_keys);
        if (!observer->hot_keys) {
            return;
        }
        observer->hot_keys->window_end_ms = worker->now_ms;
        observer->hot_keys->faded_at = worker->now;
    }
    /* Any key may be drawn once by chance, so its first sample counts as just one request. */
    struct hot_load one = {{1, (float)(operation->key.len + value_bytes(operation))}};
    struct hot_load all = hot_load_scaled(one, (float)requests);
    for (unsigned measure = 0; measure < HOT_MEASURE_COUNT; measure++) {
        hot_table_add(&observer->hot_keys->tables[measure], measure, &operation->key, all, one);
    }
}

void hotkeys_age(struct worker *worker)
{
    struct hot_keys *hot = observer_of(worker)->hot_keys;
    if (!hot) {
        return;
    }
    hot->window_ms += (float)(worker->now_ms - hot->window_end_ms);
    hot->window_end_ms = worker->now_ms;
    if (worker->now <= hot->faded_at) {
        return;
    }
    float factor = 1;
    for (uint32_t seconds = MIN(worker->now - hot->faded_at, FADED_SECONDS); seconds > 0;
         seconds--) {
        factor *= kept_each_second;
    }
    hot->faded_at = worker->now;
    hot->window_ms *= factor;
    for (unsigned measure = 0; measure < HOT_MEASURE_COUNT; measure++) {
        hot_table_fade(&hot->tables[measure], factor);
    }
}

/* ---- The report ---- */

struct survey {
    struct trip trip;
    struct hot_table rates[HOT_MEASURE_COUNT]; /* per second, over all workers */
};

static int visit(struct trip *trip, struct worker *worker)
{
    struct survey *survey = container_of(trip, struct survey, trip);
    const struct hot_keys *hot = observer_of(worker)->hot_keys;
    if (!hot) {
        return trip_onward(worker);
    }
    hotkeys_age(worker);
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
    return trip_onward(worker);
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
                table->entries[i].load = (struct hot_load){0};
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
        answer_stat(session, &survey->trip.request, name, (struct span){value, out - value});
    }
}

static enum task_state report(struct trip *trip, struct session *session)
{
    for (unsigned measure = 0; measure < HOT_MEASURE_COUNT; measure++) {
        show_hottest(container_of(trip, struct survey, trip), session, measure);
    }
    session_answer(session, &trip->request, OUTCOME_OK);
    return TASK_DONE;
}

static void destroy(struct trip *trip)
{
    free(container_of(trip, struct survey, trip));
}

const char *hotkeys_report(const struct call *call)
{
    static const struct trip_type type = {.visit = visit, .report = report, .destroy = destroy};
    if (!call->config->allow_dump) {
        return "CLIENT_ERROR stats hotkeys not allowed";
    }
    struct survey *survey = call_allocate(sizeof *survey);
    if (!survey) {
        return ANSWER_NO_MEMORY;
    }
    survey->trip.held = sizeof *survey;
    trip_start(&survey->trip, &type, call);
    return NULL;
}
