#include "server/transport/xdp/program.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "server/base/log.h"

/* The kernel frees a queue in the background, some time after the socket on it was closed. */
enum {
    QUEUE_ATTEMPTS = 40,
    QUEUE_PAUSE_USEC = 50 * 1000,
};

alignas(uint64_t) static const unsigned char program_object[] = {
#embed "redirect.bpf.elf"
};

struct program {
    const struct interface *interface;
    struct bpf_object *object;
    struct bpf_link *link; /* unlike a plain attachment, it ends with its descriptor */
    int sockets;           /* the maps */
    int flows;
};

static bool report_failure(const struct interface *interface, const char *action)
{
    const char *advice = "";
    if (errno == EPERM) {
        advice = "; start as root, or with CAP_BPF, CAP_PERFMON, CAP_NET_ADMIN and CAP_NET_RAW";
    } else if (errno == EBUSY || errno == EEXIST) {
        advice = "; another program is using XDP on this interface";
    } else if (errno == ENOBUFS) {
        advice = "; raise the limit on locked memory (ulimit -l)";
    }
    log_error("--xdp=%s: cannot %s: %m%s", interface->name, action, advice);
    return false;
}

/* What libbpf has to say includes the verifier's and the driver's reasons. */
[[gnu::format(printf, 2, 0)]] static int log_libbpf(enum libbpf_print_level level,
                                                    const char *format, va_list arguments)
{
    char *text;
    if (level == LIBBPF_WARN && vasprintf(&text, format, arguments) >= 0) {
        for (char *rest = text, *line; (line = strtok_r(rest, "\n", &rest));) {
            log_verbose(1, "%s", line);
        }
        free(text);
    }
    return 0;
}

static bool load(struct program *program, unsigned flows_max)
{
    const struct interface *interface = program->interface;
    libbpf_set_print(log_libbpf);
    struct bpf_object *object = program->object =
        bpf_object__open_mem(program_object, sizeof program_object, nullptr);
    if (!object) {
        return report_failure(interface, "read the XDP program");
    }
    struct bpf_map *rules = bpf_object__find_map_by_name(object, ".rodata");
    struct bpf_map *sockets = bpf_object__find_map_by_name(object, "sockets");
    struct bpf_map *flows = bpf_object__find_map_by_name(object, "flows");
    if (bpf_map__set_initial_value(rules, &interface->rules, sizeof interface->rules) != 0 ||
        bpf_map__set_max_entries(sockets, interface->queue_count) != 0 ||
        bpf_map__set_max_entries(flows, flows_max) != 0 || bpf_object__load(object) != 0) {
        return report_failure(interface, "load the XDP program");
    }
    program->sockets = bpf_map__fd(sockets);
    program->flows = bpf_map__fd(flows);
    program->link =
        bpf_program__attach_xdp(bpf_object__next_program(object, nullptr), (int)interface->index);
    return program->link || report_failure(interface, "attach the XDP program");
}

struct program *program_attach(const struct interface *interface, unsigned flows_max)
{
    struct program *program = calloc(1, sizeof *program);
    if (!program) {
        report_failure(interface, "start");
        return nullptr;
    }
    program->interface = interface;
    if (!load(program, flows_max)) {
        program_detach(program);
        return nullptr;
    }
    return program;
}

struct queue *program_open_queue(struct program *program, unsigned index, unsigned capacity,
                                 struct queue_counters *counters)
{
    const struct interface *interface = program->interface;
    struct queue *queue = queue_open(interface->name, index, capacity, counters);
    for (unsigned attempt = 1; !queue && errno == EBUSY && attempt < QUEUE_ATTEMPTS; attempt++) {
        usleep(QUEUE_PAUSE_USEC);
        queue = queue_open(interface->name, index, capacity, counters);
    }
    if (!queue) {
        report_failure(interface, "open an AF_XDP socket");
        return nullptr;
    }
    if (bpf_map_update_elem(program->sockets, &index, &(int){queue_socket(queue)}, BPF_ANY) != 0) {
        report_failure(interface, "give the XDP program its socket");
        queue_close(queue);
        return nullptr;
    }
    return queue;
}

void program_detach(struct program *program)
{
    if (program) {
        bpf_link__destroy(program->link);
        bpf_object__close(program->object);
        free(program);
    }
}

bool program_divert(const struct program *program, const struct flow_key *key, unsigned worker)
{
    return bpf_map_update_elem(program->flows, key, &worker, BPF_NOEXIST) == 0;
}

void program_stop_diverting(const struct program *program, const struct flow_key *key)
{
    bpf_map_delete_elem(program->flows, key);
}

bool program_find_worker(const struct program *program, const struct flow_key *key,
                         unsigned *worker)
{
    return bpf_map_lookup_elem(program->flows, key, worker) == 0;
}
