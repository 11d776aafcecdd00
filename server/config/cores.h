/* How much CPU this process may use. Any thread may call these. */
#pragma once

/* The cores in the affinity mask, or fewer under a cgroup's CPU quota. At least 1. */
unsigned cores_usable(void);

/*
 * The tightest CPU quota, in cores rounded up, of the cgroups (v1 or v2) that the file `membership`
 * names and of their ancestors under `mount`. UINT_MAX if there is none.
 */
unsigned cores_in_quota(const char *membership, const char *mount);
