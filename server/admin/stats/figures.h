/* The values of all the rows in stat_rows.h at one moment. Any thread may call these. */
#pragma once

#include <sys/time.h>

#include "server/admin/admin.h"
#include "server/admin/stats/stat_rows.h"

enum stat_kind {
    STAT_GAUGE,
    STAT_COUNTER,     /* only rises, until `stats reset` */
    STAT_METRIC_ONLY, /* a counter that `stats` leaves out */
};

struct stat_row {
    const char *name;
    enum stat_kind kind;
    const char *metric;
};

// clang-format off
#define X(name, kind, value, metric) STAT_##name,
#define CLOSED(id, name, reset) STAT_##name,
enum { GENERAL_STATS(X) CLOSE_REASONS(CLOSED) FLASH_STATS(X) GENERAL_STAT_COUNT };
#undef CLOSED
#undef X

#define ITEM(name, kind, value, metric) ITEM_STAT_##name,
#define SLAB(name, kind, value, metric) SLAB_STAT_##name,
enum { ITEM_STATS(ITEM) SLAB_STATS(SLAB) CLASS_STAT_COUNT, FIRST_SLAB_STAT = SLAB_STAT_chunk_size };
#undef SLAB
#undef ITEM
// clang-format on

extern const struct stat_row general_rows[GENERAL_STAT_COUNT];
extern const struct stat_row class_rows[CLASS_STAT_COUNT];

struct figures {
    struct timeval user_time;
    struct timeval system_time;
    unsigned general_count; /* of the rows that this server has */
    uint64_t general[GENERAL_STAT_COUNT];
    uint64_t classes[CACHE_CLASS_COUNT][CLASS_STAT_COUNT];
};

void figures_take(struct figures *figures, const struct admin *admin);
/* Makes the counters count from `baseline`, which is earlier. */
void figures_subtract(struct figures *figures, const struct figures *baseline);

/* Whether a class holds items, or has counted anything. */
bool figures_class_in_use(const struct figures *figures, unsigned id);

/* The rows that only some servers have: those of TLS, UDP and AF_XDP. */
void each_optional_stat(const struct admin *admin,
                        void (*visit)(void *context, const char *name, uint64_t value),
                        void *context);

static inline const char *ownership_name(const struct config *config)
{
    return config->ownership == OWNERSHIP_STRICT ? "strict" : "lend";
}
