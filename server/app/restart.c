#include "server/app/restart.h"

#include "core/snapshot.h"
#include "server/base/log.h"

static void report([[maybe_unused]] void *context, enum snapshot_level level, const char *message)
{
    if (level == SNAPSHOT_ERROR) {
        log_error("%s", message);
    } else if (level == SNAPSHOT_WARNING) {
        log_warning("%s", message);
    } else {
        log_info("%s", message);
    }
}

static struct snapshot_options options_for(const struct server *server)
{
    return (struct snapshot_options){
        .path = server->config->memory_file,
        .now = clock_seconds(&server->clock, steady_ns()),
        /* The next process knows nothing of the time that tests have skipped. */
        .wall_lead = clock_wall_step(&server->clock) - clock_skipped(&server->clock),
        .report = report,
    };
}

bool restart_load(const struct server *server)
{
    struct snapshot_options options = options_for(server);
    return !options.path ||
           (snapshot_check_path(&options) && snapshot_load(server->cache, &options));
}

bool restart_save(const struct server *server)
{
    struct snapshot_options options = options_for(server);
    return !options.path || snapshot_save(server->cache, &options);
}
