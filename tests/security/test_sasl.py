"""Logins through Cyrus SASL, under -S."""

import hmac
import socket

import pylibmc
import pytest

from harness.binary import Opcode, Packet, Status, counter_extras, store_extras, ttl_extras
from harness.parallel import in_parallel
from harness.process import LOOPBACK
from harness.programs import run

DALLI = """
Dalli.logger.level = :fatal
cache = Dalli::Client.new(ARGV[0], username: 'ann', password: ARGV[1], socket_timeout: 30)
begin
  cache.set('key', 'value')
  print cache.get('key')
rescue Dalli::DalliError
  print 'refused'
end
"""


@pytest.fixture
def start_sasl(start_server, tmp_path):
    """Starts a server whose sasldb knows ann."""
    database = tmp_path / "sasldb"
    run("saslpasswd2", "-f", database, "-a", "memcached", "-u", socket.gethostname(), "-c", "-p",
        "ann", input=b"secret")

    def start(*arguments, mechanisms="plain cram-md5", env=(), **options):
        (tmp_path / "memcached.conf").write_text(
            f"mech_list: {mechanisms}\nsasldb_path: {database}\n")
        return start_server("-S", *arguments, env={"SASL_CONF_PATH": str(tmp_path), **dict(env)},
                            **options)

    return start


@pytest.fixture
def server(start_sasl):
    return start_sasl("-t", 4)


def log_in(client, password="secret", user="ann"):
    return client.call(Opcode.SASL_AUTH, "PLAIN", f"\0{user}\0{password}").status


@pytest.mark.parametrize("mechanism", ["plain", "cram-md5"])
def test_pylibmc(start_sasl, mechanism):
    server = start_sasl(mechanisms=mechanism)
    right, wrong = (pylibmc.Client([server.endpoint], binary=True, username="ann", password=each)
                    for each in ("secret", "guess"))
    assert right.set("key", "value") and right.get("key") == "value"
    with pytest.raises(pylibmc.Error):
        wrong.get("key")


def test_dalli(server):
    seen = [run("ruby", "-rdalli", "-e", DALLI, server.endpoint, password)
            for password in ("secret", "guess")]
    assert seen == ["value", "refused"]


@pytest.mark.sanitize
def test_a_login_of_two_steps(server):
    client = server.binary()
    assert set(client.call(Opcode.SASL_LIST_MECHS).value.split()) == {b"PLAIN", b"CRAM-MD5"}
    challenge = client.call(Opcode.SASL_AUTH, "CRAM-MD5")
    assert challenge.status == Status.AUTH_CONTINUE
    digest = hmac.new(b"secret", challenge.value, "md5").hexdigest()
    assert client.call(Opcode.SASL_STEP, "CRAM-MD5", f"ann {digest}").value == b"Authenticated"
    stats = client.stats()
    assert (stats["auth_cmds"], stats["auth_errors"]) == (1, 0)


@pytest.mark.sanitize
def test_failures_are_counted_and_leave_the_door_shut(server):
    client = server.binary()
    attempts = [(Opcode.SASL_STEP, "PLAIN", "\0ann\0secret"), (Opcode.SASL_AUTH, "UNHEARD-OF", "x"),
                (Opcode.SASL_AUTH, "PLAIN", "\0ann\0guess"), (Opcode.SASL_AUTH, "PLAIN", "junk"),
                (Opcode.SASL_AUTH, "PLAIN", "x" * 100_000)]
    assert {client.call(*attempt).status for attempt in attempts} == {Status.AUTH_ERROR}
    assert client.call(Opcode.SASL_AUTH, "X" * 33).status == Status.INVALID  # and not counted
    assert log_in(client) == Status.OK
    stats = client.stats()
    assert (stats["auth_cmds"], stats["auth_errors"]) == (len(attempts) + 1, len(attempts))
    assert log_in(client, "guess") == client.call(Opcode.NOOP).status == Status.AUTH_ERROR


def test_nobody_logs_in_anonymously(start_sasl):
    client = start_sasl(mechanisms="plain anonymous").binary()
    assert client.call(Opcode.SASL_LIST_MECHS).value == b"PLAIN"
    assert client.call(Opcode.SASL_AUTH, "ANONYMOUS", "guest").status == Status.AUTH_ERROR


@pytest.mark.sanitize
def test_only_the_version_is_served_before_a_login(server):
    owner = server.binary()
    assert log_in(owner) == Status.OK
    owner.call(Opcode.SET, "key", "1", store_extras())
    before = owner.call(Opcode.GET, "key")
    for request in [
            Packet(Opcode.GET, "key"), Packet(Opcode.GETKQ, "key"), Packet(Opcode.DELETEQ, "key"),
            Packet(Opcode.SETQ, "key", "2", store_extras()), Packet(Opcode.APPENDQ, "key", "2"),
            Packet(Opcode.SET, "key", "2" * 50_000, store_extras()), Packet(Opcode.FLUSHQ),
            Packet(Opcode.INCREMENTQ, "key", extras=counter_extras()), Packet(Opcode.STAT),
            Packet(Opcode.GATQ, "key", extras=ttl_extras(1)), Packet(Opcode.NOOP)]:
        client = server.binary()
        assert client.call(Opcode.VERSION).value == b"1.6.45"
        assert client.call(Opcode.SASL_AUTH, "CRAM-MD5").status == Status.AUTH_CONTINUE
        assert client.call(*request).status == Status.AUTH_ERROR
        assert client.read_until_closed() == b""
    assert owner.call(Opcode.GET, "key") == before


@pytest.mark.parametrize("arguments, cause", [
    (("-l", f"proto[ascii]:{LOOPBACK}"), "no login"), (("-B", "auto"), "-S"), (("-U", -1), "UDP")])
def test_a_way_around_the_login_stops_start_up(start_sasl, arguments, cause):
    server = start_sasl(*arguments, wait=False)
    assert server.wait() > 0 and cause in server.log


@pytest.mark.sanitize
def test_logins_on_many_workers_at_once(server):
    def attempts(password):
        return {log_in(server.binary(), password) for _ in range(10)}

    assert in_parallel(attempts, ["secret", "guess"] * 3) == [{Status.OK}, {Status.AUTH_ERROR}] * 3


@pytest.mark.sanitize
def test_the_plain_password_database_is_read_for_each_login(start_sasl, tmp_path):
    path = tmp_path / "passwords"
    path.write_text("bob:first\r\n")
    client = start_sasl(env={"MEMCACHED_SASL_PWDB": str(path)}).binary()
    assert log_in(client, "first", "bob") == Status.OK
    path.write_text("bob:second\n")
    assert log_in(client, "first", "bob") == Status.AUTH_ERROR
    assert log_in(client, "second", "bob") == Status.OK
    path.unlink()
    assert log_in(client, "second", "bob") == Status.AUTH_ERROR


def test_more_fields_may_follow_a_plain_password(start_sasl, tmp_path):
    path = tmp_path / "passwords"
    path.write_text("bob:pass:more:still\n")
    client = start_sasl(env={"MEMCACHED_SASL_PWDB": str(path)}).binary()
    right = ["pass", "pass:more", "pass:more:still"]
    wrong = ["pas", "pass:", "pass:mor", "more", "pass:more:still:"]
    assert [each for each in right + wrong if log_in(client, each, "bob") == Status.OK] == right
    assert log_in(client, "ass", "bobp") == Status.AUTH_ERROR


def test_a_missing_password_database_stops_start_up(start_sasl, tmp_path):
    server = start_sasl(env={"MEMCACHED_SASL_PWDB": str(tmp_path / "missing")}, wait=False)
    assert server.wait() > 0 and "missing: No such file" in server.log


def test_sasl_commands_are_unknown_without_the_option(start_server):
    client = start_server().binary()
    assert client.call(Opcode.SASL_LIST_MECHS).status == log_in(client) == Status.UNKNOWN_COMMAND
    assert client.call(Opcode.NOOP).status == Status.OK
