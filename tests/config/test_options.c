/* Single options, their values and their combinations. */
#include <criterion/criterion.h>
#include <string.h>

#include "server/config/cores.h"
#include "server/config/options.h"
#include "tests/config/parsing.h"

#define COUNT(array) (sizeof(array) / sizeof(array)[0])

Test(options, defaults_are_memcacheds)
{
    static const char *const defaults[][2] = {
        {"maxbytes", "67108864"},
        {"maxconns", "1024"},
        {"tcpport", "11211"},
        {"udpport", "0"},
        {"inter", "NULL"},
        {"umask", "700"},
        {"evictions", "on"},
        {"growth_factor", "1.25"},
        {"chunk_size", "48"},
        {"stat_key_prefix", ":"},
        {"detail_enabled", "no"},
        {"cas_enabled", "yes"},
        {"tcp_backlog", "1024"},
        {"binding_protocol", "auto-negotiate"},
        {"auth_enabled_ascii", "no"},
        {"item_size_max", "1048576"},
        {"flush_enabled", "yes"},
        {"shutdown_command", "no"},
        {"ssl_min_version", "tlsv1.2"},
        {"ssl_wbuf_size", "16384"},
    };
    const struct config *config = accepted(ARGUMENTS(nullptr));
    for (size_t i = 0; i < COUNT(defaults); i++) {
        expect_setting(config, defaults[i][0], defaults[i][1]);
    }
    cr_expect_str_empty(logged());
}

Test(options, each_spelling_gives_its_value)
{
    static const struct {
        char *argument;
        const char *setting, *value;
    } cases[] = {
        {"-m 256", "maxbytes", "268435456"},
        {"-m200m", "maxbytes", "209715200"},
        {"--memory-limit= 2 GB ", "maxbytes", "2147483648"},
        {"-m1TiB", "maxbytes", "1099511627776"},
        {"-m2", "maxbytes", "2097152"},
        {"-m64Mi", "maxbytes", "67108864"},
        {"-m1.5g", "maxbytes", "1610612736"},
        {"-m.5Gi", "maxbytes", "536870912"},
        {"-m1228.8", "maxbytes", "1288490188"},
        {"-I0.5m", "item_size_max", "524288"},
        {"-I1024", "item_size_max", "1024"},
        {"--max-item-size=512K", "item_size_max", "524288"},
        {"-p-1", "tcpport", "-1"},
        {"-U11300", "tcpport", "11300"},
        {"-a0770", "umask", "770"},
        {"-f1.08", "growth_factor", "1.08"},
        {"-BBinary", "binding_protocol", "binary"},
        {"-S", "binding_protocol", "binary"},
        {"-Yusers", "binding_protocol", "ascii"},
        {"-vvv", "verbosity", "3"},
        {"--verbose=2", "verbosity", "1"},
        {"-M", "evictions", "off"},
        {"--disable-cas", "cas_enabled", "no"},
        {"-D/", "stat_key_prefix", "/"},
        {"-D/", "detail_enabled", "yes"},
        {"-o modern, idle_timeout=5,", "idle_timeout", "5"},
        {"--extended=watcher_logbuf_size=8", "watcher_logbuf_size", "8192"},
        {"-ossl_min_version=3", "ssl_min_version", "tlsv1.3"},
        {"-ossl_chain_cert=both.pem", "ssl_key", "both.pem"},
        {"--sqpoll", "backend", "io_uring"},
        {"--ownership=strict", "ownership", "strict"},
        {"-ea b\r\nEND", "memory_file", "a%20b%0D%0AEND"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        expect_setting(accepted(ARGUMENTS(cases[i].argument)), cases[i].setting, cases[i].value);
    }
}

Test(options, mistakes_are_named)
{
    static const struct {
        const char *cause;
        char *first, *second;
    } cases[] = {
        {"from 1m to 1t", "-m0.9", nullptr},
        {"half of -m", "-m1", nullptr},
        {"from 1m to 1t", "-m2t", nullptr},
        {"not \"1,5g\"", "-m1,5g", nullptr},
        {"--memory-limit", "-m1.2.3g", nullptr},
        {"--memory-limit", "-m.g", nullptr},
        {"--memory-limit", "-m0x40", nullptr},
        {"--memory-limit", "-m1e3", nullptr},
        {"--memory-limit", "-mnan", nullptr},
        {"--memory-limit", "-m64mx", nullptr},
        {"--memory-limit", "-m17592186044480", nullptr}, /* 64 MiB, were it to wrap */
        {"--memory-limit", "-m99999999999999999999", nullptr},
        {"--memory-limit=SIZE needs a value", "-m", nullptr},
        {"from 1k to 1g", "-I1000", nullptr},
        {"half of -m", "-I33m", nullptr},
        {"--conn-limit", "-c0", nullptr},
        {"--conn-limit", "-c-1", nullptr},
        {"--conn-limit", "-c10x", nullptr},
        {"from 1 to 256", "-t257", nullptr},
        {"--port", "-p65536", nullptr},
        {"octal", "-a800", nullptr},
        {"above 1", "-f1", nullptr},
        {"above 1", "-finf", nullptr},
        {"one character", "-D::", nullptr},
        {"auto, ascii or binary", "-Bhttp", nullptr},
        {"expected a value", "-s", " "},
        {"takes no value", "--pin=1", nullptr},
        {"\"--colour\"", "-v", "--colour"},
        {"\"-q\"", "-q", nullptr},
        {"\"colour=red\"", "-omodern,colour=red", nullptr},
        {"idle_timeout", "-oidle_timeout", nullptr},
        {"expected no value", "-ossl_session_cache=no", nullptr},
        {"expected FILE:SIZE", "-oext_path=/x", nullptr},
        {"from 0 to 1", "-oext_max_frag=1.5", nullptr},
        {"-o proxy_config asks for", "-oproxy_config=routes.lua", nullptr},
        {"-o drop_privileges asks for", "-odrop_privileges", nullptr},
        {"-S works only", "-S", "-Bauto"},
        {"-Y works only", "-Yusers", "-Bbinary"},
        {"-S and -Y", "-S", "-Yusers"},
        {"UDP has no login", "-S", "-U11211"},
        {"UDP has no login", "-Yusers", "-U11211"},
        {"ssl_chain_cert", "-Z", nullptr},
        {"-Z needs a TCP port", "-Z", "-ssocket"},
        {"--backend=epoll", "--zero-copy", "--backend=epoll"},
        {"add -U", "--xdp=eth0", nullptr},
        {"follows \"--\"", "--", "-A"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        expect_refusal(ARGUMENTS(cases[i].first, cases[i].second), cases[i].cause);
    }
}

Test(options, tuning_is_accepted_with_one_line)
{
    accepted(ARGUMENTS("-o", "modern,hashpower=20", "-N", "2", "-o", "slab_automove"));
    cr_expect_str_eq(logged(), "ringcached: ignoring options that tune memcached's internals: "
                               "-N, --napi-ids=COUNT, -o modern, -o hashpower, -o slab_automove\n");
}

Test(options, a_stray_word_is_skipped_with_a_warning)
{
    cr_expect(accepted(ARGUMENTS("memcached", "", "-c", "7"))->max_connections == 7);
    cr_expect(strstr(logged(), "warning: ignoring \"memcached\""));
}

Test(options, a_value_cannot_forge_a_log_line)
{
    expect_refusal(ARGUMENTS("-c", "1\nforged"), "1\\x0aforged");
}

Test(options, default_workers_fit_the_memory_and_the_cores)
{
    cr_expect(accepted(ARGUMENTS("-m63"))->threads == 1);
    cr_expect(accepted(ARGUMENTS("-m1t"))->threads == cores_usable());
    cr_expect(accepted(ARGUMENTS("-m2", "-t9"))->threads == 9);
}

static bool same(const char *one, const char *other)
{
    return one && other && strcmp(one, other) == 0;
}

Test(options, no_name_is_in_the_table_twice)
{
    for (const struct option_row *row = option_rows; row < option_rows + option_row_count; row++) {
        for (const struct option_row *other = option_rows; other < row; other++) {
            bool clash = (row->letter && row->letter == other->letter) ||
                         same(row->name, other->name) || same(row->suboption, other->suboption) ||
                         same(row->setting, other->setting);
            cr_expect(!clash, "rows %td and %td", other - option_rows, row - option_rows);
        }
    }
}
