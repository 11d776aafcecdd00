/* An input that starts with a dash is a command line, an argument a line; any other is --config. */
#include <string.h>

#include "server/config/config.h"
#include "tests/fuzz/fuzz.h"

enum {
    ARGUMENTS_MAX = 32
};

static void check_setting([[maybe_unused]] void *context, [[maybe_unused]] const char *name,
                          const char *value)
{
    for (; *value; value++) {
        require((unsigned char)*value > ' ', "a setting would break its line of `stats settings`");
    }
}

static void check(const struct config *config)
{
    require(config->threads >= 1 && config->threads <= CONFIG_THREADS_MAX, "bad -t accepted");
    require(config->memory_limit >= 1 << 20, "bad -m accepted");
    require(config->item_size_max <= config->memory_limit / 2, "bad -I accepted");
    require(config->class_factor > 1, "bad -f accepted");
    require(config->tcp_port >= PORT_ANY && config->tcp_port <= UINT16_MAX, "bad -p accepted");
    require(config->address_count <= CONFIG_ADDRESSES_MAX, "too many -l accepted");
    config_each_setting(config, check_setting, nullptr);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* The file comes first either way, so that a fuzzed --config can never name a real one. */
    bool command_line = size > 0 && data[0] == '-';
    char *arguments[ARGUMENTS_MAX + 1] = {"ringcached", "--config",
                                          file_holding(data, command_line ? 0 : size)};
    int count = 3;
    char *text = strndup((const char *)data, size);
    for (char *rest = text; command_line && rest && count < ARGUMENTS_MAX;) {
        arguments[count++] = strsep(&rest, "\n");
    }

    struct config config;
    if (config_parse(&config, count, arguments) == CONFIG_RUN) {
        check(&config);
    }
    config_free(&config);
    free(text);
    return 0;
}
