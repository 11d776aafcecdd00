/*
 * The entries of -l: [notls:|btls:|mtls:][proto[NAME]:][tag[NAME]:]HOST[:PORT].
 * Each step below consumes its part of `*text` and returns what is wrong with it, or nullptr.
 */
#include <string.h>

#include "server/config/parse.h"

static bool skip(char **text, const char *prefix)
{
    bool found = strncmp(*text, prefix, strlen(prefix)) == 0;
    if (found) {
        *text += strlen(prefix);
    }
    return found;
}

/* Cuts off the text before `end`, or returns nullptr if there is no `end`. */
static char *take_until(char **text, const char *end)
{
    char *start = *text;
    char *found = strstr(start, end);
    if (!found) {
        return nullptr;
    }
    *found = '\0';
    *text = found + strlen(end);
    return start;
}

static const char *take_tls(const struct config *config, char **text, enum tls_mode *mode)
{
    if (skip(text, "notls:")) {
        *mode = TLS_MODE_OFF;
    } else if (skip(text, "btls:")) {
        *mode = TLS_MODE_BASIC;
    } else if (skip(text, "mtls:")) {
        *mode = TLS_MODE_MUTUAL;
    } else {
        *mode = config->tls.enabled ? TLS_MODE_DEFAULT : TLS_MODE_OFF;
        return nullptr;
    }
    return config->tls.enabled ? nullptr : "notls:, btls: and mtls: need -Z";
}

static const char *take_protocol(const struct config *config, char **text,
                                 enum protocol_choice *protocol)
{
    bool login = config->sasl || config->auth_file;
    *protocol = config->protocol;
    if (skip(text, "proto[ascii]:")) {
        *protocol = PROTOCOL_ASCII;
    } else if (skip(text, "proto[binary]:")) {
        *protocol = PROTOCOL_BINARY;
    } else if (skip(text, "proto[negotiating]:")) {
        *protocol = login ? config->protocol : PROTOCOL_AUTO;
    } else if (skip(text, "proto[proxy]:")) {
        return "it asks for the built-in proxy, which ringcached does not have";
    } else if (skip(text, "proto[")) {
        return "expected proto[ascii]:, proto[binary]: or proto[negotiating]:";
    }
    return login && *protocol != config->protocol ? "that protocol has no login under -S or -Y"
                                                  : nullptr;
}

static const char *take_tag(char **text, char tag[LISTENER_TAG_MAX + 1])
{
    const char *name;
    if (skip(text, "tag[")) {
        name = take_until(text, "]:");
    } else if (strstr(*text, "_:") && skip(text, "tag_")) {
        name = take_until(text, "_:");
    } else {
        return nullptr;
    }
    if (!name || !*name || strlen(name) > LISTENER_TAG_MAX) {
        return "expected tag[NAME]: with a name of 1 to 8 characters";
    }
    memcpy(tag, name, strlen(name) + 1);
    return nullptr;
}

static const char *take_host_and_port(char *text, struct listen_address *address)
{
    const char *host = text;
    const char *port = nullptr;
    if (skip(&text, "[")) {
        host = take_until(&text, "]");
        if (!host || (*text && *text != ':')) {
            return "expected [ADDRESS] or [ADDRESS]:PORT";
        }
        port = *text ? text + 1 : nullptr;
    } else if (strchr(text, ':') == strrchr(text, ':') && take_until(&text, ":")) {
        port = text; /* with more colons than one, it is a bare IPv6 address */
    }
    if (!*host) {
        return "it names no host; 127.0.0.1 is this machine alone, and * is every address";
    }
    address->host = strcmp(host, "*") == 0 ? nullptr : host;
    if (port && !value_read_port(port, &address->port)) {
        return "the port must be a number up to 65535";
    }
    if (port && address->port == PORT_OFF) {
        address->port = PORT_ANY;
    }
    return nullptr;
}

static const char *read_entry(struct config *config, char *text)
{
    if (config->address_count == CONFIG_ADDRESSES_MAX) {
        return config_keep(config, "there can be at most %d addresses", CONFIG_ADDRESSES_MAX);
    }
    struct listen_address *address = &config->addresses[config->address_count++];
    const char *problem = take_tls(config, &text, &address->tls);
    problem = problem ? problem : take_protocol(config, &text, &address->protocol);
    problem = problem ? problem : take_tag(&text, address->tag);
    return problem ? problem : take_host_and_port(text, address);
}

static bool parse_interfaces(struct parse *parse)
{
    struct config *config = parse->config;
    char *list = config_keep(config, "%s", config->interfaces);
    for (const char *entry; (entry = strsep(&list, ",;" WHITE_SPACE));) {
        const char *problem =
            *entry ? read_entry(config, config_keep(config, "%s", entry)) : nullptr;
        if (problem) {
            return parse_fail(parse, "-l %s: %s", entry, problem);
        }
    }
    return config->address_count > 0 || parse_fail(parse, "-l names no address");
}

static bool parse_metrics(struct parse *parse)
{
    struct config *config = parse->config;
    const char *problem =
        take_host_and_port(config_keep(config, "%s", config->metrics), &config->metrics_address);
    if (!problem && config->metrics_address.port == PORT_OFF) {
        problem = "expected an address and a port, such as 127.0.0.1:9150";
    }
    return !problem || parse_fail(parse, "--metrics=%s: %s", config->metrics, problem);
}

bool addresses_parse(struct parse *parse)
{
    return (!parse->config->interfaces || parse_interfaces(parse)) &&
           (!parse->config->metrics || parse_metrics(parse));
}
