"""Logins against the file of -Y."""

import signal

import pytest
from pymemcache.client.base import Client

from harness.process import LOOPBACK
from harness.text import encode
from security.certificates import connect

REFUSED = "CLIENT_ERROR unauthenticated"
FAILED = "CLIENT_ERROR authentication failure"


@pytest.fixture
def passwords(tmp_path):
    path = tmp_path / "passwords"
    path.write_text("ann:secret\nbob:two words:and a colon\n")
    return path


@pytest.fixture
def server(start_server, passwords):
    return start_server("-Y", passwords, "-A")


def log_in(client, token="ann secret"):
    return client.store("set", "auth", token)


def logged_in(server):
    client = server.text()
    assert log_in(client) == "STORED"
    return client


def test_pymemcache(server):
    cache = Client(server.address, default_noreply=False)
    assert cache.set("auth", "bob two words:and a colon")
    assert cache.set("key", "value")
    assert cache.get_many(["auth", "key"]) == {"key": b"value"}
    cache.close()


@pytest.mark.sanitize
def test_only_the_whole_password_of_that_user_will_do(client):
    wrong = ["ann ", "ann secre", "ann secrets", "ann secret\0", "Ann secret", "anns ecret",
             "bob secret", "bob two words", " ", "ann " + "x" * 300]
    assert {log_in(client, token) for token in wrong} == {FAILED}
    for token in ("", "ann:secret"):
        assert log_in(client, token) == "CLIENT_ERROR bad authentication token format"
    assert client.command("get auth") == REFUSED
    assert log_in(client) == "STORED"
    stats = client.stats()
    assert (stats["auth_cmds"], stats["auth_errors"]) == (len(wrong) + 1, len(wrong))


@pytest.mark.sanitize
@pytest.mark.parametrize("size", [16385, 2_000_000])
def test_a_long_token_is_refused_and_harms_nothing(server, client, size):
    owner = logged_in(server)
    owner.set("key", "1")
    assert client.store("set", "key", "x" * size) == "CLIENT_ERROR auth token too long"
    assert owner.get("key") == b"1"


@pytest.mark.sanitize
def test_nothing_is_served_before_a_login(server, client):
    owner = logged_in(server)
    owner.set("key", "1")
    before = owner.gets("key")
    for line in ["get key", "gets a b key c", "gat -1 key key", "touch key -1 noreply", "version",
                 "delete key", "delete key noreply", "incr key 1 noreply", "flush_all noreply",
                 "mg key v q", "md key q", "ma key q", "me key", "mn", "stats", "watch", "shutdown",
                 "stats cachedump 1 0", "lru_crawler metadump all", "scan 0 10", "delete_prefix k",
                 "cache_memlimit 8", "verbosity 1 noreply", "refresh_certs", "nonsense"]:
        assert client.command(line) == REFUSED, line
    for line in ["add new 0 0 10", "replace key 0 0 10 noreply", "append key 0 0 10", "ms key 10 q",
                 f"cas key 0 0 10 {before['key'].cas}"]:
        assert client.command(line, "ann secret") == REFUSED, line
    assert client.command("set key 0 0 3 noreply", "a b") == FAILED

    # Had any of them been answered twice, this would read the second answer.
    assert log_in(client) == "STORED"
    assert owner.gets("key", "new") == before


def test_a_login_takes_effect_in_the_middle_of_a_pipeline(client):
    client.send(encode("mn") + encode("set a 0 0 10", "ann secret") + encode("set a 0 0 1", "x"))
    assert [client.read_line() for _ in range(3)] == [REFUSED, "STORED", "STORED"]
    assert client.get("a") == b"x"


def test_a_login_is_needed_over_tls_and_unix_sockets(launcher, start_server, start_tls, authority,
                                                     passwords):
    path = str(launcher.directory() / "socket")
    local = start_server("-Y", passwords, "-s", path, address=path)
    with connect(start_tls("-Y", passwords).address, authority.context()) as secure:
        for client in (local.text(), secure):
            assert (client.command("mn"), log_in(client)) == (REFUSED, "STORED")


@pytest.mark.parametrize("arguments, cause", [
    (("-l", f"proto[binary]:{LOOPBACK}"), "no login"), (("-B", "auto"), "-Y"), (("-U", -1), "UDP")])
def test_a_way_around_the_login_stops_start_up(start_server, passwords, arguments, cause):
    server = start_server("-Y", passwords, *arguments, wait=False)
    assert server.wait() > 0 and cause in server.log


@pytest.mark.parametrize("content", [
    b"ann:secret", b"bob:x\r\nann:secret\r\n", b"bob:x\rann:secret\r", b"\xef\xbb\xbfann:secret\n",
    b"\n \t\n# the staff\n  ann:secret\n\n", b"ann:old\nann:secret\n",
    b"".join(b"user%d:x\n" % number for number in range(255)) + b"ann:secret\n",
], ids=["unended", "crlf", "cr", "bom", "blank-lines", "two-passwords", "256-users"])
def test_the_file_as_people_save_it(start_server, passwords, content):
    passwords.write_bytes(content)
    assert log_in(start_server("-Y", passwords).text()) == "STORED"


@pytest.mark.parametrize("written", ["secret  ", " secret", "\tsecret\t"])
def test_a_password_works_with_or_without_the_space_around_it(start_server, passwords, written):
    passwords.write_text(f"ann:{written}\nbob: \n")
    client = start_server("-Y", passwords).text()
    assert (log_in(client, "ann secret "), log_in(client, "bob ")) == (FAILED, FAILED)
    for token in ("ann secret", f"ann {written}"):
        assert log_in(start_server("-Y", passwords).text(), token) == "STORED"


@pytest.mark.sanitize
@pytest.mark.parametrize("content, cause", [
    (None, "No such file"),
    (b"\n# ann:hunter2\n", "names no user"),
    (b"bob:x\r\n\r\nann hunter2\r\n", "line 3 is not user:password"),
    (b"ann :hunter2", "line 1 has white space"),
    (b"ann:hunter2" + b"x" * 245, "line 1 is longer"),
    (b"ann:hunter2\n" * 257, "line 257"),
    ("ann:hunter2".encode("utf-16"), "UTF-16"),
], ids=["missing", "empty", "no-colon", "space", "long", "many", "utf-16"])
def test_a_bad_file_stops_start_up_unquoted(start_server, tmp_path, content, cause):
    path = tmp_path / "bad"
    if content:
        path.write_bytes(content)
    server = start_server("-Y", path, wait=False)
    assert server.wait() > 0
    assert str(path) in server.log and cause in server.log and "hunter2" not in server.log


@pytest.mark.sanitize
def test_sighup_reloads_the_file_unless_it_is_bad(server, passwords):
    earlier = logged_in(server)
    passwords.write_text("ann:changed\noops\n")
    server.send_signal(signal.SIGHUP)
    server.wait_for_log("line 2")
    client = server.text()
    assert (log_in(client, "ann changed"), log_in(client)) == (FAILED, "STORED")

    passwords.write_text("ann:changed\n")
    server.send_signal(signal.SIGHUP)
    server.wait_for_log("reloaded the passwords in .*: 1 added, 2 removed")
    client = server.text()
    assert (log_in(client), log_in(client, "ann changed")) == (FAILED, "STORED")
    assert earlier.command("mn") == "MN"
