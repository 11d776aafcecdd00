/* The entries of -l, and the address of --metrics. */
#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "tests/config/parsing.h"

static void expect_address(const struct listen_address *address, const char *host, int port)
{
    cr_expect_str_eq(address->host ? address->host : "(every)", host);
    cr_expect(address->port == port, "%s has port %d", host, address->port);
}

Test(addresses, hosts_and_ports)
{
    const struct config *config =
        accepted(ARGUMENTS("-l", "127.0.0.1, localhost:80;::1", "--listen=[::1]:81,[::],*:0"));
    cr_assert(config->address_count == 6);
    expect_address(&config->addresses[0], "127.0.0.1", PORT_OFF);
    expect_address(&config->addresses[1], "localhost", 80);
    expect_address(&config->addresses[2], "::1", PORT_OFF);
    expect_address(&config->addresses[3], "::1", 81);
    expect_address(&config->addresses[4], "::", PORT_OFF);
    expect_address(&config->addresses[5], "(every)", PORT_ANY);
}

Test(addresses, prefixes_apply_wherever_the_other_options_stand)
{
    const struct config *config =
        accepted(ARGUMENTS("-lnotls:a:1,b,btls:proto[binary]:tag[web]:c,mtls:tag_db_:d", "-Z",
                           "-ossl_chain_cert=x", "-Bascii"));
    const struct listen_address *list = config->addresses;
    cr_expect(list[0].tls == TLS_MODE_OFF && list[1].tls == TLS_MODE_DEFAULT &&
              list[2].tls == TLS_MODE_BASIC && list[3].tls == TLS_MODE_MUTUAL);
    cr_expect(list[1].protocol == PROTOCOL_ASCII && list[2].protocol == PROTOCOL_BINARY);
    cr_expect(strcmp(list[2].tag, "web") == 0 && strcmp(list[3].tag, "db") == 0);
    expect_address(&list[3], "d", PORT_OFF);
}

Test(addresses, no_listener_escapes_the_login)
{
    expect_refusal(ARGUMENTS("-S", "-lproto[ascii]:a"), "no login");
    expect_refusal(ARGUMENTS("-Yusers", "-lproto[binary]:a"), "no login");
    cr_expect(accepted(ARGUMENTS("-S", "-lproto[negotiating]:a"))->addresses[0].protocol ==
              PROTOCOL_BINARY);
}

Test(addresses, mistakes_are_named)
{
    expect_refusal(ARGUMENTS("-lmtls:a"), "need -Z");
    expect_refusal(ARGUMENTS("-la:65536"), "-l a:65536: the port");
    expect_refusal(ARGUMENTS("-l[::1"), "[ADDRESS]");
    expect_refusal(ARGUMENTS("-l:11211"), "names no host");
    expect_refusal(ARGUMENTS("-l,"), "names no address");
    expect_refusal(ARGUMENTS("-ltag[ninechars]:a"), "1 to 8");
    expect_refusal(ARGUMENTS("-lproto[proxy]:a"), "proxy");
    expect_refusal(ARGUMENTS("--metrics=9150"), "an address and a port");

    char many[2 * (CONFIG_ADDRESSES_MAX + 1) + 1] = "";
    for (size_t i = 0; i < sizeof many - 1; i++) {
        many[i] = "a,"[i % 2];
    }
    expect_refusal(ARGUMENTS("-l", many), "at most 64");
}

Test(addresses, the_environment_gives_only_a_default)
{
    setenv("RINGCACHE_LISTEN", "*", 1);
    expect_setting(accepted(ARGUMENTS(nullptr)), "inter", "*");
    expect_setting(accepted(ARGUMENTS("-l::1")), "inter", "::1");
}
