"""Started as root, the server becomes nobody; what that means for the files that it uses."""

import os
import pwd
import re
import signal
from pathlib import Path

import pytest

from security.certificates import is_served

NOBODY = pwd.getpwnam("nobody")

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="changing user needs root")


def user_and_group(server):
    status = Path(f"/proc/{server.pid}/status").read_text()
    return tuple(map(int, re.search(r"^Uid:\s+(\d+).*\nGid:\s+(\d+)", status, re.M).groups()))


def test_root_is_kept_only_when_asked_for(start_server):
    server = start_server(stay_root=False)
    assert user_and_group(server) == (NOBODY.pw_uid, NOBODY.pw_gid)
    assert "serving as nobody" in server.log
    assert user_and_group(start_server("-u", "root", stay_root=False)) == (0, 0)


def test_a_system_that_names_no_users(start_server, tmp_path):
    """An empty directory hides /etc, from the server alone."""
    hide = "unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc && exec "$@"', tmp_path
    assert user_and_group(start_server(prefix=hide, stay_root=False)) == (65534, 65534)


def test_root_that_cannot_change_user_does_not_serve(start_server):
    server = start_server(prefix=("unshare", "--map-root-user"), stay_root=False, wait=False)
    assert server.wait() > 0 and "stay root with -u root" in server.log


def test_the_pid_file_may_be_where_only_root_can_write(launcher):
    path = launcher.directory() / "pid"
    path.parent.chmod(0o755)
    server = launcher.ringcached("-P", path, stay_root=False)
    assert path.read_text() == f"{server.pid}\n"
    assert server.stop() == 0
    assert path.read_text() == ""


def test_the_files_that_it_makes_belong_to_nobody(launcher):
    directory = launcher.directory()
    snapshot, address = directory / "cache", directory / "socket"
    refused = launcher.ringcached("-e", snapshot, stay_root=False, wait=False)
    assert refused.wait() > 0 and "cannot write the snapshot" in refused.log

    os.chown(directory, NOBODY.pw_uid, NOBODY.pw_gid)
    server = launcher.ringcached("-e", snapshot, "-s", address, "-P", directory / "pid",
                                 address=str(address), stay_root=False)
    assert [path.stat().st_uid for path in directory.iterdir()] == [NOBODY.pw_uid] * 2
    assert server.stop() == 0
    assert [path.stat().st_uid for path in directory.iterdir()] == [NOBODY.pw_uid]


def test_a_snapshot_that_root_saved_is_left_until_it_can_be_read(launcher):
    snapshot = launcher.directory() / "cache"
    snapshot.parent.chmod(0o777)
    as_root = launcher.ringcached("-e", snapshot)
    as_root.text().set("kept", "x")
    assert as_root.stop() == 0
    refused = launcher.ringcached("-e", snapshot, stay_root=False, wait=False)
    assert refused.wait() > 0 and "give it to the server's user" in refused.log
    os.chown(snapshot, NOBODY.pw_uid, NOBODY.pw_gid)
    assert launcher.ringcached("-e", snapshot, stay_root=False).text().get("kept") == b"x"


def test_root_s_secrets_serve_but_cannot_be_reloaded(launcher, start_tls, authority):
    directory = launcher.directory()
    identity, passwords = authority.server.copy_to(directory), directory / "passwords"
    passwords.write_text("ann:secret\n")
    secure = start_tls(identity=identity, stay_root=False)
    guarded = launcher.ringcached("-Y", passwords, stay_root=False)
    for server, path in ((secure, identity.key), (guarded, passwords)):
        assert f"cannot read {path} (Permission denied), so reloading it will fail" in server.log
        server.send_signal(signal.SIGHUP)
        server.wait_for_log("keeping the old")
    assert is_served(secure.address, authority.context())
    assert guarded.text().store("set", "auth", "ann secret") == "STORED"


def test_a_sasl_password_file_that_no_login_could_read_stops_start_up(launcher):
    path = launcher.directory() / "passwords"
    path.write_text("ann:secret\n")
    server = launcher.ringcached("-S", env={"MEMCACHED_SASL_PWDB": str(path)}, stay_root=False,
                                 wait=False)
    assert server.wait() > 0 and f"{path}: Permission denied" in server.log
