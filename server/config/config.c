/* Gathers the options from their sources, then settles what they mean together. */
#include "server/config/config.h"

#include <stdlib.h>
#include <sys/param.h>

#include "server/config/cores.h"
#include "server/config/parse.h"

/* Below this much cache each, the workers' own buffers would weigh too much beside -m. */
enum {
    MEMORY_PER_WORKER = 32 << 20
};

static void set_defaults(struct parse *parse)
{
    for (size_t i = 0; i < option_row_count; i++) {
        const struct option_row *row = &option_rows[i];
        if (row->kind == OPTION_DISABLE) {
            *((bool *)((char *)parse->config + row->offset)) = true;
        } else if (row->initial && row->kind != OPTION_FACT) {
            value_store(parse, row, row->initial);
        }
    }
}

static bool was_given(const struct parse *parse, char letter)
{
    for (size_t i = 0; i < option_row_count; i++) {
        if (option_rows[i].letter == letter) {
            return parse->given[i];
        }
    }
    return false;
}

static bool wants_ring_mode(const struct config *config)
{
    return config->busy_poll_usec || config->min_wait_usec || config->sqpoll || config->zero_copy;
}

static void derive_settings(struct parse *parse)
{
    struct config *config = parse->config;
    /* A container image sets this, since no one outside could reach its loopback. */
    const char *default_interfaces = getenv("RINGCACHE_LISTEN");
    if (!config->interfaces && default_interfaces && *default_interfaces) {
        config->interfaces = config_keep(config, "%s", default_interfaces);
    }
    if (config->udp_port != PORT_OFF && !was_given(parse, 'p')) {
        config->tcp_port = config->udp_port;
    }
    if (!was_given(parse, 'B') && (config->sasl || config->auth_file)) {
        config->protocol = config->sasl ? PROTOCOL_BINARY : PROTOCOL_ASCII;
    }
    if (config->backend == BACKEND_AUTO && wants_ring_mode(config)) {
        config->backend = BACKEND_IO_URING;
    }
    if (!config->threads) {
        size_t cores = cores_usable();
        size_t affordable = MAX(config->memory_limit / MEMORY_PER_WORKER, 1);
        config->threads = MIN(MIN(cores, affordable), CONFIG_THREADS_MAX);
    }
    if (!config->tls.key) {
        config->tls.key = config->tls.chain_cert;
    }
    config->detail_enabled = was_given(parse, 'D');
}

static bool check_combinations(const struct parse *parse)
{
    const struct config *config = parse->config;
    bool udp = config->udp_port != PORT_OFF && !config->unix_path;
    bool tcp = config->tcp_port != PORT_OFF && !config->unix_path;
    const struct {
        bool broken;
        const char *rule;
    } rules[] = {
        {config->item_size_max > config->memory_limit / 2,
         "-I cannot be more than half of -m: lower -I or raise -m"},
        {config->sasl && config->auth_file, "-S and -Y cannot be used together"},
        {config->sasl && config->protocol != PROTOCOL_BINARY, "-S works only with -B binary"},
        {config->auth_file && config->protocol != PROTOCOL_ASCII, "-Y works only with -B ascii"},
        {(config->sasl || config->auth_file) && udp,
         "UDP has no login, so -U cannot be used with -S or -Y"},
        {config->tls.enabled && !tcp, "-Z needs a TCP port, so it cannot be used with -p 0 or -s"},
        {config->tls.enabled && !config->tls.chain_cert, "-Z needs -o ssl_chain_cert=PATH"},
        {config->backend == BACKEND_EPOLL && wants_ring_mode(config),
         "--busy-poll, --sqpoll, --min-wait and --zero-copy cannot be used with --backend=epoll"},
        {config->xdp_interface && !config->xdp_tcp && (!udp || config->udp_port == PORT_ANY),
         "--xdp needs a UDP port or TCP to serve: add -U PORT or --xdp-tcp"},
        {config->xdp_tcp && !config->xdp_interface, "--xdp-tcp needs --xdp"},
        {config->xdp_tcp && !tcp,
         "--xdp-tcp needs a TCP port, so it cannot be used with -p 0 or -s"},
        {config->xdp_allow && !config->xdp_interface, "--xdp-allow needs --xdp"},
    };
    for (size_t i = 0; i < sizeof rules / sizeof rules[0]; i++) {
        if (rules[i].broken) {
            return parse_fail(parse, "%s", rules[i].rule);
        }
    }
    return true;
}

static void warn_of_plain_text(const struct config *config)
{
    if (config->tls.chain_cert && !config->tls.enabled) {
        log_warning("a certificate is named, but TLS stays off without -Z");
    }
    if (config->tls.enabled && config->udp_port != PORT_OFF) {
        log_warning("-Z does not cover UDP, which stays unencrypted and checks no certificate");
    }
}

static void report_ignored(const struct parse *parse)
{
    const char *list = "";
    for (size_t i = 0; i < option_row_count; i++) {
        if (parse->given[i] && option_rows[i].kind == OPTION_IGNORED) {
            char synopsis[OPTION_SYNOPSIS_SIZE];
            option_synopsis(&option_rows[i], synopsis);
            list = config_keep(parse->config, "%s%s%s", list, *list ? ", " : "", synopsis);
        }
    }
    if (*list) {
        log_info("ignoring options that tune memcached's internals: %s", list);
    }
}

enum config_outcome config_parse(struct config *config, int argc, char *const argv[])
{
    *config = (struct config){};
    struct parse parse = {.config = config};
    set_defaults(&parse);

    /* The file goes first, so that the command line overrides it wherever --config stands. */
    const char *file = nullptr;
    enum config_outcome outcome = arguments_parse(&parse, argc, argv, PASS_FIND_FILE, &file);
    if (outcome != CONFIG_RUN) {
        return outcome;
    }
    if ((file && !file_parse(&parse, file)) ||
        arguments_parse(&parse, argc, argv, PASS_APPLY, nullptr) != CONFIG_RUN) {
        return CONFIG_INVALID;
    }

    derive_settings(&parse);
    if (!check_combinations(&parse) || !addresses_parse(&parse) || !flash_files_parse(&parse)) {
        return CONFIG_INVALID;
    }
    warn_of_plain_text(config);
    report_ignored(&parse);
    return CONFIG_RUN;
}
