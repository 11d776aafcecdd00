/*
 * Criterion executes its own program again for each test, which the kernel cannot do with one for
 * another machine unless binfmt_misc is set up. So this execve() starts the emulator, QEMU, on it.
 */
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    ARGUMENTS_MAX = 64
};

int execve(const char *path, char *const argv[], char *const envp[])
{
    const char *arguments[ARGUMENTS_MAX + 2] = {QEMU, path};
    for (unsigned i = 1; argv[i]; i++) {
        if (i == ARGUMENTS_MAX) {
            errno = E2BIG;
            return -1;
        }
        arguments[i + 1] = argv[i];
    }
    return (int)syscall(SYS_execve, QEMU, arguments, envp);
}
