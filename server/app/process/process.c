#include "server/app/process/process.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include "server/app/process/announce.h"
#include "server/app/process/locking.h"
#include "server/base/identity.h"
#include "server/base/log.h"

/* Descriptors that are not clients': rings, wake-ups, listeners, files and metrics scrapers. */
enum {
    FILES_RESERVED = 32,
    FILES_FOR_QUEUES = 256,
    FILES_PER_WORKER = 4,
    FILES_PER_ADDRESS = 4
};

static struct identity server_identity;
static uid_t started_as;
static int parent_pipe = -1; /* under -d, the parent waits for a byte from here */
static int pid_file = -1;

/* Raises a limit to `wanted`, or as near as allowed, and returns the limit then in force. */
static rlim_t raise_limit(int resource, rlim_t wanted)
{
    struct rlimit limit = {};
    getrlimit(resource, &limit);
    if (limit.rlim_cur >= wanted) {
        return limit.rlim_cur;
    }
    if (wanted > limit.rlim_max) {
        if (setrlimit(resource, &(struct rlimit){wanted, wanted}) == 0) {
            return wanted;
        }
        wanted = limit.rlim_max;
    }
    return setrlimit(resource, &(struct rlimit){wanted, limit.rlim_max}) == 0 ? wanted
                                                                              : limit.rlim_cur;
}

static bool make_room_for_connections(struct config *config)
{
    rlim_t reserved = FILES_RESERVED + FILES_PER_WORKER * config->threads +
                      FILES_PER_ADDRESS * config->address_count;
    /* Each worker has its own socket on each UDP address, of which the default has two. */
    reserved += config->udp_port ? 2 * (config->address_count + 1) * config->threads : 0;
    reserved += config->xdp_interface ? FILES_FOR_QUEUES + FILES_PER_WORKER * config->threads : 0;
    reserved += config->flash.file_count > 0 ? config->flash.file_count + config->threads : 0;
    rlim_t wanted = reserved + config->max_connections;
    rlim_t limit = raise_limit(RLIMIT_NOFILE, wanted);
    if (limit <= reserved) {
        log_error("the limit of %ju open files leaves none for clients; raise ulimit -n to %ju",
                  (uintmax_t)limit, (uintmax_t)wanted);
        return false;
    }
    if (limit < wanted) {
        config->max_connections = (unsigned)(limit - reserved);
        log_warning("lowering -c to %u to fit the limit of %ju open files; raise ulimit -n to %ju",
                    config->max_connections, (uintmax_t)limit, (uintmax_t)wanted);
    }
    return true;
}

/* Were one of the three closed, a client's socket could take its number and be sent the log. */
static void fill_standard_descriptors(void)
{
    int fd;
    do {
        fd = open("/dev/null", O_RDWR);
    } while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0) {
        close(fd);
    }
}

[[noreturn]] static void wait_for_child(pid_t child, int pipe_end)
{
    char ready;
    int status;
    if (read(pipe_end, &ready, 1) == 1) {
        _exit(EXIT_SUCCESS);
    }
    _exit(waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status)
                                                                   : EX_SOFTWARE);
}

/* Keeps the working directory, so that relative paths still hold at a reload or at shutdown. */
static bool fork_into_background(void)
{
    int ends[2];
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0) {
        log_error("cannot go into the background: %m");
        return false;
    }
    if (child > 0) {
        close(ends[1]);
        wait_for_child(child, ends[0]);
    }
    close(ends[0]);
    parent_pipe = ends[1];
    setsid();
    return true;
}

static void release_parent(bool keep_log)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null >= 0) {
        dup2(null, STDIN_FILENO);
        dup2(null, STDOUT_FILENO);
        if (!keep_log) {
            dup2(null, STDERR_FILENO);
        }
        close(null);
    }
    if (write(parent_pipe, "", 1) < 0) {
        log_warning("cannot tell the parent process that the server is ready: %m");
    }
    close(parent_pipe);
    parent_pipe = -1;
}

bool process_start(struct config *config)
{
    fill_standard_descriptors();
    started_as = geteuid();
    log_set_verbosity(config->verbosity);
    /* The write that would raise either then fails with an error, which can be reported. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    if (!identity_find(config->user, &server_identity) || !make_room_for_connections(config)) {
        return false;
    }
    if (geteuid() == 0 && !config->user) {
        log_info("started as root, so serving as nobody; -u names another user, or root");
    }
    if (config->core_dumps && raise_limit(RLIMIT_CORE, RLIM_INFINITY) == 0) {
        log_error("-r: the hard limit on core files is 0; raise ulimit -c");
        return false;
    }
    if (config->lock_memory) {
        raise_limit(RLIMIT_MEMLOCK, RLIM_INFINITY);
    }
    return !config->daemonize || fork_into_background();
}

/* Once --xdp has started. Giving a connection back to the kernel binds its port again. */
static uint32_t capabilities_needed(const struct config *config, const struct listeners *listeners)
{
    uint32_t needed = config->xdp_tcp ? CAP_TO_MASK(CAP_NET_ADMIN) : 0;
    for (size_t i = 0; config->xdp_tcp && i < listeners->count; i++) {
        if (address_port((const struct sockaddr *)&listeners->list[i].address) < IPPORT_RESERVED) {
            needed |= CAP_TO_MASK(CAP_NET_BIND_SERVICE);
        }
    }
    return needed | (config->lock_memory && started_as != 0 ? CAP_TO_MASK(CAP_IPC_LOCK) : 0);
}

/* Of the first 32 capabilities. Threads made later inherit them. */
static bool keep_only(uint32_t wanted)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};
    if (syscall(SYS_capget, &header, sets) != 0) {
        return false;
    }
    uint32_t kept = sets[0].permitted & wanted;
    sets[0] = (struct __user_cap_data_struct){.effective = kept, .permitted = kept};
    sets[1] = (struct __user_cap_data_struct){};
    return syscall(SYS_capset, &header, sets) == 0;
}

bool process_drop_privileges(const struct config *config, const struct listeners *listeners)
{
    /* First, since it may belong where only root can write. */
    pid_file = config->pid_file ? announce_pid(config->pid_file, server_identity) : -1;
    prctl(PR_SET_KEEPCAPS, config->xdp_tcp, 0, 0, 0);
    if (!identity_assume(&server_identity)) {
        return false;
    }
    if (config->xdp_interface && geteuid() != 0 &&
        !keep_only(capabilities_needed(config, listeners))) {
        log_error("cannot give up capabilities: %m");
        return false;
    }
    /* A change of user turns core dumps off. */
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        (config->core_dumps && prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0)) {
        log_error("cannot set the process's privileges: %m");
        return false;
    }
    return true;
}

void process_ready(const struct config *config, const struct listeners *listeners,
                   const char *backend)
{
    if (config->lock_memory) {
        lock_memory(config->memory_limit);
    }
    announce_ports(listeners);
    announce_in_log(config, listeners, backend);
    announce_to_service_manager("READY=1");
    if (parent_pipe >= 0) {
        release_parent(config->verbosity > 0);
    }
}

void process_stopping(void)
{
    announce_to_service_manager("STOPPING=1");
}

void process_finish(const struct config *config)
{
    if (pid_file < 0) {
        return;
    }
    /* Where it cannot be removed, it must at least name no process. */
    if (unlink(config->pid_file) < 0 && ftruncate(pid_file, 0) < 0) {
        log_warning("cannot remove %s: %m", config->pid_file);
    }
    close(pid_file);
}
