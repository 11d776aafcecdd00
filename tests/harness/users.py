"""Runs a process as an ordinary user, even when the tests run as root."""

import os
import pwd


def ordinary_user():
    """The options for subprocess that do so."""
    nobody = pwd.getpwnam("nobody")
    root = os.geteuid() == 0
    return dict(user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[]) if root else {}
