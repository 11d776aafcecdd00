/* --config. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/config/parsing.h"

/* The argument that names a new file with these bytes. */
static char *file_of(const char *bytes, size_t length)
{
    static char argument[64];
    int fd = memfd_create("options", 0);
    cr_assert(write(fd, bytes, length) == (ssize_t)length);
    snprintf(argument, sizeof argument, "--config=/proc/self/fd/%d", fd);
    return argument;
}

static char *file(const char *text)
{
    return file_of(text, strlen(text));
}

Test(file, every_way_of_typing_it_gives_the_same_settings)
{
    static const char *const texts[] = {
        "# Don't mind this.\n-d\nlogfile /var/log/memcached.log\n\n-m 128\n-l ::1\n-u memcache\n",
        "\xEF\xBB\xBF-m 128\r\n-l ::1\r\n-u memcache",
        "-m 128\r-l ::1\r-u memcache\r",
        "\t-m\t128MB  # more\n  \n--listen='::1'#less\n-u \"memcache\" \n",
        "-m128 -l ::1 --user memcache",
    };
    for (size_t i = 0; i < sizeof texts / sizeof texts[0]; i++) {
        const struct config *config = accepted(ARGUMENTS(file(texts[i])));
        expect_setting(config, "maxbytes", "134217728");
        expect_setting(config, "inter", "::1");
        cr_expect(strcmp(config->user, "memcache") == 0 && !config->daemonize);
    }
}

Test(file, quotes_and_backslashes_keep_spaces_and_hashes)
{
    const struct config *config = accepted(ARGUMENTS(file("-e 'a #b'\n-D \\#\n")));
    cr_expect(strcmp(config->memory_file, "a #b") == 0 && config->prefix_delimiter == '#');
}

Test(file, the_command_line_wins_wherever_it_stands)
{
    const struct config *config = accepted(ARGUMENTS("-c5", "-d", file("-c 9\n-t 3\n")));
    cr_expect(config->max_connections == 5 && config->threads == 3 && config->daemonize);
}

Test(file, mistakes_are_named_with_their_line)
{
    expect_refusal(ARGUMENTS(file("-v\r\n\r\n-m lots\r\n")), "line 3: -m");
    expect_refusal(ARGUMENTS(file("-m\n64\n")), "line 1: -m, --memory-limit=SIZE needs a value");
    expect_refusal(ARGUMENTS(file("\nPORT=\"11211\"\n")), "line 2: \"PORT=11211\"");
    expect_refusal(ARGUMENTS(file("-e 'open\n")), "quote");
    expect_refusal(ARGUMENTS(file("--config other\n")), "cannot name another");
    expect_refusal(ARGUMENTS(file_of("-\0v\0", 4)), "UTF-16");
    expect_refusal(ARGUMENTS("--config=/"), "Is a directory");
    expect_refusal(ARGUMENTS("--config=/nonexistent"), "No such file");
    expect_refusal(ARGUMENTS("--config=a", "--config=b"), "only once");
}
