/* CPU quotas, read from a made-up cgroup tree. */
#include <criterion/criterion.h>
#include <ftw.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/config/cores.h"

static char scratch[] = P_tmpdir "/ringcache-XXXXXX";

static void enter_scratch(void)
{
    cr_assert(mkdtemp(scratch) && chdir(scratch) == 0);
}

static int remove_entry(const char *path, [[maybe_unused]] const struct stat *status,
                        [[maybe_unused]] int type, [[maybe_unused]] struct FTW *walk)
{
    return remove(path);
}

static void remove_scratch(void)
{
    nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void expect_quota(unsigned cores)
{
    unsigned found = cores_in_quota("membership", ".");
    cr_expect(found == cores, "found %u cores, not %u", found, cores);
}

TestSuite(cores, .init = enter_scratch, .fini = remove_scratch);

Test(cores, v2_takes_the_tightest_ancestor_and_rounds_up)
{
    expect_quota(UINT_MAX);
    put("membership", "0::/pod/container\n");
    mkdir("pod", 0700);
    mkdir("pod/container", 0700);
    put("pod/container/cpu.max", "max 100000\n");
    expect_quota(UINT_MAX);
    put("pod/cpu.max", "250000 100000\n");
    expect_quota(3);
    put("pod/container/cpu.max", "50000 100000\n");
    expect_quota(1);
}

Test(cores, v1_finds_a_containers_group_at_the_root)
{
    put("membership", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n");
    mkdir("cpu", 0700);
    put("cpu/cpu.cfs_period_us", "100000\n");
    put("cpu/cpu.cfs_quota_us", "-1\n");
    expect_quota(UINT_MAX);
    put("cpu/cpu.cfs_quota_us", "400000\n");
    expect_quota(4);
}

Test(cores, the_affinity_mask_counts)
{
    cpu_set_t mask;
    CPU_ZERO(&mask);
    CPU_SET(sched_getcpu(), &mask);
    cr_assert(sched_setaffinity(0, sizeof mask, &mask) == 0);
    cr_expect(cores_usable() == 1);
}
