#include "server/config/cores.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* The number in a file's first or second word; 0 if it is absent or is a word such as "max". */
static long long read_number(const char *directory, const char *name, int word)
{
    char path[PATH_MAX];
    char words[2][32] = {"", ""};
    if (snprintf(path, sizeof path, "%s/%s", directory, name) >= (int)sizeof path) {
        return 0;
    }
    FILE *file = fopen(path, "re");
    if (!file) {
        return 0;
    }
    int count = fscanf(file, "%31s %31s", words[0], words[1]);
    fclose(file);
    return word < count ? strtoll(words[word], nullptr, 10) : 0;
}

static unsigned quota_of_group(const char *directory, bool unified)
{
    long long quota = read_number(directory, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    long long period = unified ? read_number(directory, "cpu.max", 1)
                               : read_number(directory, "cpu.cfs_period_us", 0);
    return quota > 0 && period > 0 ? (unsigned)MIN((quota - 1) / period + 1, UINT_MAX) : UINT_MAX;
}

/* A container may see its own group mounted as the root, which the walk upwards also reaches. */
static unsigned quota_of_lineage(const char *mount, bool unified, char *group)
{
    unsigned cores = UINT_MAX;
    for (;;) {
        char directory[PATH_MAX];
        snprintf(directory, sizeof directory, "%s%s%s", mount, unified ? "" : "/cpu", group);
        unsigned quota = quota_of_group(directory, unified);
        cores = MIN(cores, quota);
        char *slash = strrchr(group, '/');
        if (!slash) {
            return cores;
        }
        *slash = '\0';
    }
}

static bool lists_cpu(char *controllers)
{
    for (const char *name; (name = strsep(&controllers, ","));) {
        if (strcmp(name, "cpu") == 0) {
            return true;
        }
    }
    return false;
}

unsigned cores_in_quota(const char *membership, const char *mount)
{
    unsigned cores = UINT_MAX;
    FILE *file = fopen(membership, "re");
    if (!file) {
        return cores;
    }
    /* Each line is ID:CONTROLLERS:GROUP, with no controllers under cgroup v2. */
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        char *group = strsep(&rest, "\n");
        if (group && (!*controllers || lists_cpu(controllers))) {
            unsigned quota = quota_of_lineage(mount, !*controllers, group);
            cores = MIN(cores, quota);
        }
    }
    fclose(file);
    return cores;
}

unsigned cores_usable(void)
{
    /* The call fails on a machine with more cores than a cpu_set_t holds. */
    cpu_set_t mask;
    long allowed = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask)
                                                                 : sysconf(_SC_NPROCESSORS_ONLN);
    unsigned quota = cores_in_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    return MIN((unsigned)MAX(allowed, 1), quota);
}
