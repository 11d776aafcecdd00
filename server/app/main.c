/* ringcached: start-up, signals and shutdown, in the order that process.h explains. */
#include <signal.h>
#include <sys/signalfd.h>
#include <sysexits.h>
#include <unistd.h>

#include "server/admin/metrics/http.h"
#include "server/app/credentials.h"
#include "server/app/process/process.h"
#include "server/app/restart.h"
#include "server/app/threads.h"
#include "server/base/fault.h"
#include "server/base/log.h"
#include "server/memory/plan.h"
#include "server/transport/bypass/bypass.h"

static sigset_t stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGUSR1);
    return signals;
}

/* Threads made later inherit the mask, so the signals come only through the descriptor. */
static int catch_signals(void)
{
    sigset_t signals = stop_signals();
    sigaddset(&signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

static bool told_to_stop(void)
{
    sigset_t signals = stop_signals();
    return sigtimedwait(&signals, nullptr, &(struct timespec){}) > 0;
}

/* Returns when a signal says to stop, or false on failure. */
static bool accept_until_stopped(struct server *server, int signal_fd)
{
    for (;;) {
        struct signalfd_siginfo signal;
        if (!acceptor_run(&server->acceptor, signal_fd) ||
            read(signal_fd, &signal, sizeof signal) < 0) {
            log_error("cannot wait for connections: %m");
            return false;
        }
        if (signal.ssi_signo != SIGHUP) {
            log_verbose(1, "stopping on SIG%s", sigabbrev_np((int)signal.ssi_signo));
            return true;
        }
        credentials_reload(server);
    }
}

static void set_healthy(const struct server *server, bool serving)
{
    if (server->http) {
        http_set_serving(server->http, serving);
    }
}

static bool serve(struct server *server, int signal_fd)
{
    struct threads *threads = threads_start(server);
    if (!threads) {
        return false;
    }
    bool served = listeners_admit(server->config, &server->listeners);
    if (served) {
        set_healthy(server, true);
        process_ready(server->config, &server->listeners, server->admin.backend->name);
        served = accept_until_stopped(server, signal_fd);
        process_stopping();
    }
    listeners_refuse(&server->listeners);
    set_healthy(server, false);
    threads_stop(threads);
    return served;
}

/*
 * The ports stay taken until the cache is saved. Were a successor to start cold meanwhile, the
 * file would be left for a later start to load stale values from.
 */
static bool run_cache(struct server *server, int signal_fd)
{
    if (!server_create(server) || !restart_load(server)) {
        return false;
    }
    /* Loading consumes the file, so a server that is stopped meanwhile must still save. */
    bool served = told_to_stop() ||
                  ((!server->flash || flash_start(server->flash)) && serve(server, signal_fd));
    if (server->flash) {
        flash_stop(server->flash);
    }
    return restart_save(server) && served;
}

static void close_doors(struct server *server)
{
    udp_close(server->udp);
    bypass_close(server->bypass);
    listeners_close(&server->listeners);
}

/* All that may need root. */
static bool open_doors(struct server *server)
{
    if (!credentials_load(server) || !listeners_open(server->config, &server->listeners)) {
        return false;
    }
    bool opened = udp_open(&server->udp, server->config, &server->listeners);
    if (opened && server->config->xdp_interface) {
        server->bypass = bypass_open(server->config, &server->listeners, server->udp);
        opened = server->bypass != nullptr;
    }
    if (!opened) {
        close_doors(server);
    }
    return opened;
}

static int run(const struct config *config)
{
    int signal_fd = catch_signals();
    if (signal_fd < 0) {
        log_error("cannot catch signals: %m");
        return EX_OSERR;
    }
    struct server server = {.config = config};
    bool succeeded = open_doors(&server);
    if (succeeded) {
        succeeded = process_drop_privileges(config, &server.listeners) &&
                    credentials_check_access(config) && run_cache(&server, signal_fd);
        close_doors(&server);
        server_destroy(&server);
        process_finish(config);
    }
    credentials_forget(&server);
    close(signal_fd);
    return succeeded ? EX_OK : EX_OSERR;
}

static bool configure_faults(void)
{
#if RINGCACHE_TEST_HOOKS
    const char *faults = getenv("RINGCACHE_FAULTS");
    if (faults && !fault_configure(faults)) {
        log_error("RINGCACHE_FAULTS names an unknown fault: %s", faults);
        return false;
    }
#endif
    return true;
}

int main(int argc, char *argv[])
{
    struct config config;
    enum config_outcome outcome = config_parse(&config, argc, argv);
    int status = outcome == CONFIG_DONE ? EX_OK : EX_USAGE;
    if (outcome == CONFIG_RUN && configure_faults()) {
        plan_fit_workers(&config);
        status = process_start(&config) ? run(&config) : EX_OSERR;
    }
    config_free(&config);
    return status;
}
