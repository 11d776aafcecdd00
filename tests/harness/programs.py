"""Other people's programs, which the tests run against the server."""

import os
import shutil
import subprocess

from harness.waiting import PATIENCE_SECONDS

# Daemons live in sbin, which an ordinary user's PATH lacks.
SEARCH_PATH = os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/usr/share/memcached/scripts"])


def installed(name):
    """The path of a program. Its absence fails the test, since a skip would go unnoticed."""
    path = shutil.which(name, path=SEARCH_PATH)
    assert path, f"{name} is not installed: `./dev test` installs what the tests need"
    return path


def run(name, *arguments, timeout=PATIENCE_SECONDS, **options):
    """Runs a program, which must succeed, and returns what it printed."""
    result = subprocess.run([installed(name), *map(str, arguments)], capture_output=True,
                            timeout=timeout, **options)
    output, errors = (data.decode(errors="surrogateescape")
                      for data in (result.stdout, result.stderr))
    assert result.returncode == 0, f"{name} exited with {result.returncode}:\n{output}{errors}"
    return output
