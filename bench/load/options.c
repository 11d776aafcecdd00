#include "bench/load/options.h"

#include "bench/load/content.h"
#include "bench/load/presets.h"
#include "bench/load/versions.h"
#include "bench/load/zipf.h"

#include <err.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum {
    FIRST_LONG_CODE = 256,
    DEFAULT_SECONDS = 10,
    TRACE_PIPELINE = 64,
    LARGEST_UDP_VALUE = 65000,
    YEAR = 365 * 86400,
};

struct flag {
    const char *name;
    char letter;
    const char *argument, *initial, *help;
    bool (*parse)(const struct flag *flag, const char *text, void *field);
    size_t offset;
    enum unit unit;
    double lowest, highest;
};

static bool parse_switch([[maybe_unused]] const struct flag *flag,
                         [[maybe_unused]] const char *text, void *field)
{
    *(bool *)field = true;
    return true;
}

static bool parse_text([[maybe_unused]] const struct flag *flag, const char *text, void *field)
{
    *(const char **)field = text;
    return *text != '\0';
}

static bool parse_real(const struct flag *flag, const char *text, void *field)
{
    double *value = field;
    return quantity_parse(text, flag->unit, value) && *value >= flag->lowest &&
           *value <= flag->highest;
}

static bool parse_whole(const struct flag *flag, const char *text, void *field)
{
    double value;
    if (!parse_real(flag, text, &value) || fabs(value - round(value)) > 1e-4) {
        return false;
    }
    *(uint64_t *)field = llround(value);
    return true;
}

static bool parse_distribution(const struct flag *flag, const char *text, void *field)
{
    return distribution_parse(field, text, flag->unit, flag->lowest, flag->highest);
}

/* The index of the name that the first `length` bytes spell, or -1. */
static int find_name(const char *const *names, int count, const char *text, size_t length)
{
    for (int i = 0; i < count; i++) {
        if (strlen(names[i]) == length && strncasecmp(text, names[i], length) == 0) {
            return i;
        }
    }
    return -1;
}

static bool parse_protocol([[maybe_unused]] const struct flag *flag, const char *text, void *field)
{
    static const char *const names[] = {"text", "meta", "binary"};
    static const struct protocol *const all[] = {&text_protocol, &meta_protocol, &binary_protocol};
    int index = find_name(names, sizeof names / sizeof *names, text, strlen(text));
    *(const struct protocol **)field = index < 0 ? nullptr : all[index];
    return index >= 0;
}

static bool parse_trace_format([[maybe_unused]] const struct flag *flag, const char *text,
                               void *field)
{
    int index = find_name(trace_format_names, TRACE_FORMAT_COUNT, text, strlen(text));
    *(enum trace_format *)field = index;
    return index >= 0;
}

static bool parse_values_format([[maybe_unused]] const struct flag *flag, const char *text,
                                void *field)
{
    int index = find_name(records_format_names, RECORDS_FORMAT_COUNT, text, strlen(text));
    *(enum records_format *)field = index;
    return index >= 0;
}

static bool parse_mix([[maybe_unused]] const struct flag *flag, const char *text, void *field)
{
    struct distribution *mix = field;
    *mix = (struct distribution){};
    do {
        text += strspn(text, " ");
        size_t length = strcspn(text, ":=, ");
        int operation = find_name(operation_names, OPERATION_COUNT, text, length);
        double weight = 1;
        text += length + strspn(text + length, " ");
        if (*text == ':' || *text == '=') {
            text++;
            if (!quantity_read(&text, UNIT_NONE, &weight)) {
                return false;
            }
        }
        if (operation < 0 || !distribution_add(mix, operation, operation, weight)) {
            return false;
        }
    } while (*text++ == ',');
    return text[-1] == '\0' && mix->count > 0;
}

static bool parse_popularity(const struct flag *flag, const char *text, void *field)
{
    struct popularity *popularity = field;
    *popularity = (struct popularity){.sequential = strcasecmp(text, "sequential") == 0};
    if (strncasecmp(text, "zipf:", strlen("zipf:")) == 0) {
        return parse_real(flag, text + strlen("zipf:"), &popularity->zipf_exponent);
    }
    return popularity->sequential || strcasecmp(text, "uniform") == 0;
}

#define FIELD(kind, member) .parse = parse_##kind, .offset = offsetof(struct options, member)
#define RANGE(units, low, high) .unit = UNIT_##units, .lowest = (low), .highest = (high)

/* A row without a name is a heading of --help. Rows without a parser are handled by name. */
static const struct flag flags[] = {
    {.help = "Server"},
    {"host", 'H', "HOST", "127.0.0.1", "name or address", FIELD(text, host)},
    {"port", 'p', "PORT", "11211", "TCP or UDP port", FIELD(whole, port), RANGE(NONE, 1, 65535)},
    {"socket", 's', "PATH", nullptr, "use a UNIX socket", FIELD(text, socket_path)},
    {"udp", 0, nullptr, nullptr, "use UDP", FIELD(switch, udp)},
    {"tls", 0, nullptr, nullptr, "use TLS, and verify the server's certificate",
     FIELD(switch, tls)},
    {"tls-ca", 0, "FILE", nullptr, "certificates to trust; implies --tls", FIELD(text, tls_ca)},
    {"tls-cert", 0, "FILE", nullptr, "client certificate; implies --tls", FIELD(text, tls_cert)},
    {"tls-key", 0, "FILE", nullptr, "its key, if in another file", FIELD(text, tls_key)},
    {"protocol", 'P', "text|meta|binary", "text", "dialect", FIELD(protocol, protocol)},

    {.help = "Load"},
    {"threads", 't', "N", "1", "client threads", FIELD(whole, threads), RANGE(COUNT, 1, 1024)},
    {"connections", 'c', "N", "64", "connections, over all threads", FIELD(whole, connections),
     RANGE(COUNT, 1, 1e6)},
    {"pool", 0, "N", "1", "sockets that each connection uses in turn", FIELD(whole, pool),
     RANGE(COUNT, 1, 1024)},
    {"pipeline", 0, "N", "1", "requests in flight on a connection", FIELD(whole, pipeline),
     RANGE(COUNT, 1, 4096)},
    {"multiget", 0, "N", "1", "keys in each get", FIELD(whole, multiget), RANGE(COUNT, 1, 4096)},
    {"rate", 'r', "N", nullptr, "open loop: requests per second", FIELD(whole, rate),
     RANGE(COUNT, 1, 1e9)},
    {"reconnect", 0, "N", nullptr, "replace a connection after N requests", FIELD(whole, reconnect),
     RANGE(COUNT, 1, 1e12)},

    {.help = "Workload"},
    {.name = "preset", .argument = "NAME", .help = "start from a preset, listed below"},
    {"mix", 0, "OPERATION:WEIGHT,...", "get:9,set:1", "operations", FIELD(mix, mix)},
    {"keys", 'k', "N", "100k", "distinct keys", FIELD(whole, keys),
     RANGE(COUNT, 1, ZIPF_MAX_COUNT)},
    {"first-key", 0, "N", "0", "number of the first key", FIELD(whole, first_key),
     RANGE(COUNT, 0, ZIPF_MAX_COUNT)},
    {"popularity", 0, "zipf:S|uniform|sequential", "zipf:0.99", "choice of keys",
     FIELD(popularity, popularity), RANGE(NONE, 0, 10)},
    {"key-size", 0, "DISTRIBUTION", "20", "bytes in a key", FIELD(distribution, key_size),
     RANGE(BYTES, KEY_SIZE_MIN, KEY_SIZE_MAX)},
    {"value-size", 0, "DISTRIBUTION", "100", "bytes in a value", FIELD(distribution, value_size),
     RANGE(BYTES, 0, VALUE_SIZE_MAX)},
    {"values", 0, "FILE", nullptr, "real records, in place of random bytes", FIELD(text, values)},
    {"values-format", 0, "lines|sized", "lines", "one a line, or each after its 32-bit length",
     FIELD(values_format, values_format)},
    {"ttl", 0, "DISTRIBUTION", "0", "seconds to live; 0 is for ever", FIELD(distribution, ttl),
     RANGE(SECONDS, 0, YEAR)},
    {"look-aside", 0, nullptr, nullptr, "set a key after it misses", FIELD(switch, look_aside)},
    {"seed", 0, "N", "1", "seed of the request sequence", FIELD(whole, seed), RANGE(NONE, 0, 1e15)},
    {"trace", 0, "FILE", nullptr, "replay a trace look-aside; - is standard input",
     FIELD(text, trace)},
    {"trace-format", 0, "FORMAT", "auto", "format of the trace; auto reads only text",
     FIELD(trace_format, trace_format)},

    {.help = "Run"},
    {"prefill", 0, nullptr, nullptr, "first store every key", FIELD(switch, prefill)},
    {"prefill-only", 0, nullptr, nullptr, "store every key, and report that",
     FIELD(switch, prefill_only)},
    {"warmup", 0, "TIME", "0", "load before measuring", FIELD(real, warmup),
     RANGE(SECONDS, 0, YEAR)},
    {"duration", 'd', "TIME", nullptr, "stop after this time (10s unless -n or --trace)",
     FIELD(real, duration), RANGE(SECONDS, 0.001, YEAR)},
    {"requests", 'n', "N", nullptr, "stop after N requests", FIELD(whole, requests),
     RANGE(COUNT, 1, 1e15)},
    {"timeout", 0, "TIME", "10s", "give up on a silent server", FIELD(real, timeout),
     RANGE(SECONDS, 0.001, YEAR)},
    {"no-verify", 0, nullptr, nullptr, "do not check the values read", FIELD(switch, no_verify)},
    {"check-stale", 0, nullptr, nullptr, "also check that no read sees a replaced value",
     FIELD(switch, check_stale)},
    {"server-pid", 0, "PID", nullptr, "report this local process's CPU time",
     FIELD(whole, server_pid), RANGE(NONE, 1, INT32_MAX)},
    {"helper-pid", 0, "PID", nullptr, "add this one's to it, such as a NAPI thread's",
     FIELD(whole, helper_pid), RANGE(NONE, 1, INT32_MAX)},
    {"json", 0, nullptr, nullptr, "report in JSON", FIELD(switch, json)},
    {.name = "help", .letter = 'h', .help = "print this text"},
    {.name = "version", .letter = 'V', .help = "print the version"},
};

enum {
    FLAG_COUNT = sizeof flags / sizeof *flags,
};

static void print_help(void)
{
    puts("Usage: ringcache-bench [OPTION]...\n"
         "Loads a memcached-protocol server and reports throughput, hit ratio and latency.\n"
         "It overwrites and may delete keys that begin with k: and n:.");
    for (const struct flag *flag = flags; flag < flags + FLAG_COUNT; flag++) {
        if (!flag->name) {
            printf("\n%s:\n", flag->help);
            continue;
        }
        int width = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");
        width += printf("--%s %s", flag->name, flag->argument ? flag->argument : "");
        printf("%*s%s", 46 - width, "", flag->help);
        if (flag->initial) {
            printf(" (%s)", flag->initial);
        }
        putchar('\n');
    }
    printf("\nOPERATION is one of:");
    for (int i = 0; i < OPERATION_COUNT; i++) {
        printf(" %s", operation_names[i]);
    }
    printf("\nFORMAT is one of:");
    for (int i = 0; i < TRACE_FORMAT_COUNT; i++) {
        printf(" %s", trace_format_names[i]);
    }
    puts("\nDISTRIBUTION is like 100, 10-4k, 100:9,1k-2k:1 (weighted) or "
         "lognormal:MEAN:SIGMA[:MAX]\n\n"
         "Presets:");
    for (const struct preset *preset = presets; preset->name; preset++) {
        printf("  %-12s%s\n", preset->name, preset->summary);
    }
    puts("\nThe presets follow the statistics in github.com/twitter/cache-trace (CC BY 4.0).");
}

static int index_of(const char *name)
{
    int index = 0;
    while (!flags[index].name || strcmp(flags[index].name, name) != 0) {
        index++;
    }
    return index;
}

static int code_of(int index)
{
    return flags[index].letter ? flags[index].letter : FIRST_LONG_CODE + index;
}

/* Sets given[i] to the last text given for flags[i]. */
static void read_arguments(const char **given, int argc, char **argv)
{
    struct option longs[FLAG_COUNT + 1] = {};
    char letters[2 * FLAG_COUNT + 1] = {};
    for (int i = 0, long_count = 0, letter_count = 0; i < FLAG_COUNT; i++) {
        bool takes_text = flags[i].argument != nullptr;
        if (flags[i].name) {
            longs[long_count++] = (struct option){flags[i].name, takes_text, nullptr, code_of(i)};
        }
        if (flags[i].letter) {
            letter_count +=
                sprintf(letters + letter_count, "%c%s", flags[i].letter, takes_text ? ":" : "");
        }
    }
    for (int code; (code = getopt_long(argc, argv, letters, longs, nullptr)) != -1;) {
        if (code == '?') {
            errx(EXIT_USAGE, "--help lists the options");
        }
        for (int i = 0; i < FLAG_COUNT; i++) {
            if (code == code_of(i)) {
                given[i] = flags[i].argument ? optarg : "";
            }
        }
    }
    if (optind < argc) {
        errx(EXIT_USAGE, "unexpected argument '%s'; name the server with --host and --port",
             argv[optind]);
    }
}

/* Supplies a flag's text unless the user did. */
static void suggest(const char **given, const char *name, const char *text)
{
    if (!given[index_of(name)]) {
        given[index_of(name)] = text;
    }
}

static void suggest_preset(const char **given, const char *name)
{
    const struct preset *preset = presets;
    while (preset->name && strcasecmp(preset->name, name) != 0) {
        preset++;
    }
    if (!preset->name) {
        errx(EXIT_USAGE, "no preset is called '%s'; --help lists them", name);
    }
    suggest(given, "key-size", preset->key_size);
    suggest(given, "value-size", preset->value_size);
    suggest(given, "mix", preset->mix);
    suggest(given, "ttl", preset->ttl);
    suggest(given, "popularity", preset->popularity);
    suggest(given, "look-aside", "");
}

static void refuse_conflicts(const char **given)
{
    static const char *const conflicts[][2] = {
        {"udp", "socket"},         {"udp", "tls"},
        {"socket", "host"},        {"socket", "port"},
        {"trace", "threads"},      {"trace", "connections"},
        {"trace", "multiget"},     {"trace", "mix"},
        {"trace", "keys"},         {"trace", "popularity"},
        {"trace", "preset"},       {"trace", "prefill"},
        {"trace", "udp"},          {"trace", "first-key"},
        {"trace", "prefill-only"}, {"values", "value-size"},
        {"pool", "udp"},           {"pool", "rate"},
        {"pool", "reconnect"},     {"check-stale", "no-verify"},
    };
    for (size_t i = 0; i < sizeof conflicts / sizeof *conflicts; i++) {
        if (given[index_of(conflicts[i][0])] && given[index_of(conflicts[i][1])]) {
            errx(EXIT_USAGE, "--%s cannot be used with --%s", conflicts[i][0], conflicts[i][1]);
        }
    }
}

static void apply(struct options *options, const struct flag *flag, const char *text)
{
    if (flag->parse(flag, text, (char *)options + flag->offset)) {
        return;
    }
    char range[64] = "";
    if (flag->highest > 0) {
        snprintf(range, sizeof range, " from %.10g to %.10g", flag->lowest, flag->highest);
    }
    errx(EXIT_USAGE, "--%s takes %s%s, not '%s'; see --help", flag->name, flag->argument, range,
         text);
}

static void require(bool condition, const char *message)
{
    if (!condition) {
        errx(EXIT_USAGE, "%s", message);
    }
}

static void check(const struct options *options)
{
    require(options->threads <= options->connections, "--threads exceeds --connections");
    require(!options->tls_key || options->tls_cert, "--tls-key needs --tls-cert");
    if (options->udp) {
        require(options->pipeline == 1, "UDP carries one request at a time: drop --pipeline");
        require(options->multiget == 1 ||
                    (options->protocol == &text_protocol && !options->look_aside),
                "over UDP, --multiget needs the text protocol and no --look-aside");
        require(!options->records || options->records->longest <= LARGEST_UDP_VALUE,
                "over UDP, a record of --values can have at most 65000 bytes");
        require(distribution_highest(&options->value_size) <= LARGEST_UDP_VALUE,
                "over UDP, --value-size can be at most 65000");
    }
}

void options_parse(struct options *options, int argc, char **argv)
{
    const char *given[FLAG_COUNT] = {};
    read_arguments(given, argc, argv);
    if (given[index_of("help")]) {
        print_help();
        exit(EXIT_SUCCESS);
    }
    if (given[index_of("version")]) {
        puts("ringcache-bench " RINGCACHE_VERSION);
        exit(EXIT_SUCCESS);
    }
    require(given[index_of("values")] || !given[index_of("values-format")],
            "--values-format needs --values");
    if (given[index_of("tls-ca")] || given[index_of("tls-cert")]) {
        suggest(given, "tls", "");
    }
    refuse_conflicts(given);
    if (given[index_of("preset")]) {
        suggest_preset(given, given[index_of("preset")]);
    }

    *options = (struct options){};
    for (int i = 0; i < FLAG_COUNT; i++) {
        const char *text = given[i] ? given[i] : flags[i].initial;
        if (text && flags[i].parse) {
            apply(options, &flags[i], text);
        }
    }
    if (options->trace) {
        options->connections = 1;
        options->look_aside = true;
        options->pipeline = given[index_of("pipeline")] ? options->pipeline : TRACE_PIPELINE;
    } else if (options->requests == 0 && options->duration == 0) {
        options->duration = DEFAULT_SECONDS;
    }
    require(!options->values || !options->trace || strcmp(options->values, "-") != 0 ||
                strcmp(options->trace, "-") != 0,
            "--values and --trace cannot both be standard input");
    options->records =
        options->values ? records_read(options->values, options->values_format) : nullptr;
    options->versions = options->check_stale ? versions_create() : nullptr;
    check(options);
}

void options_free(struct options *options)
{
    records_free(options->records);
    versions_destroy(options->versions);
}
