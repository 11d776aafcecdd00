#include "tests/config/parsing.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct config last_config;
static char last_log[4096];

static enum config_outcome parse(char *const argv[])
{
    int argc = 0;
    while (argv[argc]) {
        argc++;
    }
    int standard_error = dup(STDERR_FILENO);
    int log = memfd_create("log", 0);
    if (standard_error < 0 || log < 0) {
        abort();
    }
    dup2(log, STDERR_FILENO);
    config_free(&last_config);
    enum config_outcome outcome = config_parse(&last_config, argc, argv);
    dup2(standard_error, STDERR_FILENO);

    memset(last_log, 0, sizeof last_log);
    cr_assert(pread(log, last_log, sizeof last_log - 1, 0) >= 0);
    close(log);
    close(standard_error);
    return outcome;
}

const struct config *accepted(char *const argv[])
{
    cr_assert(parse(argv) == CONFIG_RUN, "%s was refused: %s", argv[1], last_log);
    return &last_config;
}

void expect_refusal(char *const argv[], const char *cause)
{
    cr_expect(parse(argv) == CONFIG_INVALID && strstr(last_log, cause),
              "%s: expected a refusal with \"%s\", and the log has: %s", argv[1], cause, last_log);
}

const char *logged(void)
{
    return last_log;
}

struct search {
    const char *name;
    char value[512];
};

static void keep_if_sought(void *context, const char *name, const char *value)
{
    struct search *search = context;
    if (strcmp(name, search->name) == 0) {
        snprintf(search->value, sizeof search->value, "%s", value);
    }
}

void expect_setting(const struct config *config, const char *name, const char *value)
{
    struct search search = {name, "(absent)"};
    config_each_setting(config, keep_if_sought, &search);
    cr_expect(strcmp(search.value, value) == 0, "%s is %s, not %s", name, search.value, value);
}
