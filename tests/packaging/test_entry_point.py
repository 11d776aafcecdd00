"""The container image's entry point, in front of the real server."""

import os
import shutil
import subprocess
from pathlib import Path

import pylibmc
import pytest

from harness.binary import Opcode, Status
from harness.process import LOOPBACK
from harness.programs import SEARCH_PATH
from harness.server import RINGCACHED, ROOT, Server
from harness.users import ordinary_user

LOGIN = {"MEMCACHED_USERNAME": "ann", "MEMCACHED_PASSWORD": "sesame"}


class Container:
    """A directory with the entry point and the server in it, as the image names them."""

    def __init__(self, launcher):
        self.launcher = launcher
        self.directory = launcher.directory()
        self.directory.chmod(0o777)
        self.entry_point = shutil.copy(ROOT / "packaging" / "docker-entrypoint", self.directory)
        shutil.copy(RINGCACHED, self.directory / "memcached")

    def file(self, content):
        path = self.directory / "mounted"
        path.write_bytes(content.encode())
        path.chmod(0o644)
        return str(path)

    def start(self, *arguments, host=LOOPBACK, identity=None, wait=True, **variables):
        port = self.launcher.free_port()
        env = {"PATH": f"{self.directory}:{SEARCH_PATH}", "TMPDIR": str(self.directory),
               "MEMCACHED_PORT_NUMBER": str(port), **variables}
        server = Server([self.entry_point, *arguments], self.directory, (host, port), env=env,
                        **(ordinary_user() if identity is None else identity))
        return self.launcher.adopt(server, wait)


@pytest.fixture
def container(launcher):
    return Container(launcher)


def logs_in(server, user, password):
    reply = server.binary().call(Opcode.SASL_AUTH, "PLAIN", f"\0{user}\0{password}")
    return reply.status == Status.OK


def assert_requires(server, user, password):
    assert server.binary().call(Opcode.GET, "key").status == Status.AUTH_ERROR
    assert not logs_in(server, user, password[:-1])
    assert not logs_in(server, "other", password)
    assert logs_in(server, user, password)


@pytest.mark.parametrize("arguments", [["-m", "32"], ["memcached", "-m 32"]])
def test_the_server_runs_as_memcached(container, arguments):
    server = container.start(*arguments, host="127.0.0.2", RINGCACHE_LISTEN="127.0.0.2")
    assert server.text().stats("settings")["maxbytes"] == 32 << 20
    assert Path(f"/proc/{server.pid}/comm").read_text() == "memcached\n"


def test_another_command_gets_the_environment_untouched(container):
    printed = subprocess.check_output([container.entry_point, "printenv", "MEMCACHED_PASSWORD"],
                                      env={**os.environ, **LOGIN})
    assert printed == b"sesame\n"


def test_variables_set_options_and_arguments_override_them(container):
    server = container.start(
        "-c", 77, host="127.0.0.2", MEMCACHED_LISTEN_ADDRESS="127.0.0.2",
        MEMCACHED_CACHE_SIZE_FILE=container.file("128\n"), MEMCACHED_MAX_CONNECTIONS="55",
        MEMCACHED_THREADS="3", MEMCACHED_MAX_ITEM_SIZE="2097152",
        MEMCACHED_EXTRA_FLAGS="-b 9\n-D *")
    expected = {"maxbytes": 128 << 20, "maxconns": 77, "num_threads": 3, "item_size_max": 2 << 20,
                "tcp_backlog": 9, "stat_key_prefix": "*"}
    settings = server.text().stats("settings")
    assert {name: settings[name] for name in expected} == expected


def test_an_empty_user_and_password_ask_for_no_login(container):
    server = container.start(MEMCACHED_USERNAME="", MEMCACHED_PASSWORD="")
    assert server.text().get("key") is None


@pytest.mark.parametrize("command", [
    [], ["-v"], ["memcached"], ["/usr/local/bin/memcached"], ["ringcached"], ["/run.sh", "-v"],
    ["/opt/bitnami/scripts/memcached/run.sh"],
], ids=" ".join)
def test_the_login_is_required_however_the_server_is_named(container, command):
    assert_requires(container.start(*command, **LOGIN), "ann", "sesame")


def test_a_client_library_finds_a_mechanism_that_works(container):
    server = container.start(**LOGIN)
    cache = pylibmc.Client([server.endpoint], binary=True, username="ann", password="sesame")
    assert cache.set("key", "value") and cache.get("key") == "value"


@pytest.mark.parametrize("user, password", [
    ("ann", "ends:"), ("ann", " padded "), ("ann", "-n $HOME `id` \\n %s '\" * é"),
    ("ann", "two\nlines"), ("ann@example.org", "sesame"), ("-d", "sesame"),
])
def test_a_login_is_taken_literally(container, user, password):
    server = container.start(MEMCACHED_USERNAME=user, MEMCACHED_PASSWORD=password)
    assert_requires(server, user, password)


@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
def test_a_password_file_overrides_the_variable_and_the_user_is_root(container, ending):
    server = container.start(MEMCACHED_PASSWORD="stale",
                             MEMCACHED_PASSWORD_FILE=container.file(f"sesame{ending}"))
    assert_requires(server, "root", "sesame")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")
def test_the_login_works_after_the_server_gives_up_root(container):
    assert_requires(container.start("-u", "nobody", identity={}, **LOGIN), "ann", "sesame")


def test_the_password_is_in_no_argument_variable_log_or_file(container):
    server = container.start("-vvv", **LOGIN)
    assert logs_in(server, "ann", "sesame")
    files = [Path(f"/proc/{server.pid}/{name}") for name in ("cmdline", "environ")]
    files += [path for path in container.directory.rglob("*") if path.is_file()]
    assert [path for path in files if b"sesame" in path.read_bytes()] == []


@pytest.mark.parametrize("variables, message", [
    ({"MEMCACHED_USERNAME": "ann"}, "needs MEMCACHED_PASSWORD"),
    ({**LOGIN, "MEMCACHED_PASSWORD": ""}, "needs MEMCACHED_PASSWORD"),
    ({"MEMCACHED_PASSWORD": ""}, "MEMCACHED_PASSWORD is empty"),
    ({"MEMCACHED_USERNAME_FILE": "/proc/self/comm"}, "needs MEMCACHED_PASSWORD"),
    ({**LOGIN, "MEMCACHED_USERNAME_FILE": "missing"}, "cannot read missing"),
    ({"MEMCACHED_PASSWORD_FILE": "missing"}, "cannot read missing"),
    ({"MEMCACHED_PASSWORD_FILE": "/"}, "cannot read /"),
    ({"MEMCACHED_PASSWORD_FILE": "/dev/null"}, "/dev/null is empty"),
    ({**LOGIN, "TMPDIR": "missing"}, "failed to create directory"),
    ({**LOGIN, "MEMCACHED_EXTRA_FLAGS": "-B ascii"}, "-S works only with -B binary"),
])
def test_a_login_that_cannot_be_required_stops_start_up(container, variables, message):
    server = container.start(wait=False, **variables)
    assert server.wait() > 0
    assert message in server.log and "sesame" not in server.log
