#include "server/base/identity.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include "server/base/log.h"

/* What the kernel and nearly every distribution call nobody. A bare container names no users. */
static const struct identity nameless_nobody = {65534, 65534};

bool identity_find(const char *name, struct identity *identity)
{
    *identity = (struct identity){geteuid(), getegid()};
    if (identity->user != 0) {
        return true;
    }
    const struct passwd *entry = getpwnam(name ? name : "nobody");
    if (!entry && name) {
        log_error("-u %s: there is no such user", name);
        return false;
    }
    *identity = entry ? (struct identity){entry->pw_uid, entry->pw_gid} : nameless_nobody;
    return true;
}

bool identity_assume(const struct identity *identity)
{
    if (identity->user == geteuid()) {
        return true;
    }
    /* A user namespace may forbid setgroups() even to its root. */
    if (setgroups(0, nullptr) < 0) {
        log_warning("cannot leave root's supplementary groups: %m");
        if (errno != EPERM) {
            return false;
        }
    }
    if (setgid(identity->group) < 0 || setuid(identity->user) < 0) {
        log_error("cannot become user %u: %m; name another with -u, or stay root with -u root",
                  identity->user);
        return false;
    }
    return true;
}

struct identity identity_use_for_files(struct identity identity)
{
    gid_t group = setfsgid(identity.group);
    return (struct identity){setfsuid(identity.user), group};
}
