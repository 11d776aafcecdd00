"""What the options do to the real process: its sockets, identity, files and limits."""

import os
import pwd
import re
import resource
import signal
import socket
import stat
import subprocess
from pathlib import Path

import pytest

from datagram.veth import veth_pair
from harness.binary import Opcode
from harness.connection import open_socket
from harness.process import LOOPBACK
from harness.server import BUILD, RINGCACHED, ROOT
from harness.text import TextClient
from harness.waiting import PATIENCE_SECONDS, wait_until
from limits.crowd import KIB, MIB, fill, rss_bound

EX_USAGE = 64
NOBODY = pwd.getpwnam("nobody")

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="changing user needs root")
# Root would raise a hard limit again.
WITHOUT_RAISING_LIMITS = ("setpriv", "--bounding-set=-sys_resource") if os.geteuid() == 0 else ()


def run_to_end(*arguments):
    return subprocess.run([RINGCACHED, *arguments], capture_output=True, text=True,
                          timeout=PATIENCE_SECONDS)


def ask(address, line):
    client = TextClient(open_socket(address))
    try:
        return client.command(line)
    finally:
        client.close()


def serves(address):
    return ask(address, "version").startswith("VERSION ")


def listening_on(server):
    line = server.wait_for_log("listening on (.*)")[1]
    return set(re.findall(r"(?:tcp|udp|unix)6?:[^, ]+", line))


def status_of(pid, field):
    return re.search(rf"^{field}:(.*)", Path(f"/proc/{pid}/status").read_text(), re.M)[1].split()


def has_ipv6_loopback():
    table = Path("/proc/net/if_inet6")
    return table.exists() and "0" * 31 + "1" in table.read_text()


def test_help_offers_what_works_and_nothing_else():
    result = run_to_end("--help")
    assert result.returncode == 0
    assert re.search(r"--memory-limit=SIZE .*?\(default: 64\)", result.stdout, re.S)
    for feature in ("unix-socket", "enable-ssl", "enable-sasl", "auth-file", "memory-file",
                    "ext_path"):
        assert feature in result.stdout
    for missing in ("ext_wbuf_size", "proxy", "drop_privileges"):
        assert missing not in result.stdout
    assert max(map(len, result.stdout.splitlines())) <= 80


def test_version():
    result = run_to_end("-V")
    assert result.returncode == 0
    assert re.fullmatch(r"ringcached \d+\.\d+\.\d+\n", result.stdout)


def test_under_memcached_s_name_it_gives_memcached_s_version():
    def lines(option):
        return subprocess.check_output(["/usr/bin/memcached", option], executable=RINGCACHED,
                                       text=True).splitlines()

    assert lines("-V") == ["memcached 1.6.45"]
    assert lines("-h") == ["memcached 1.6.45", *run_to_end("-h").stdout.splitlines()]


def test_the_options_page_matches_the_table():
    page = ROOT / "docs" / "options.md"
    fresh = subprocess.check_output([BUILD / "packaging" / "option-reference", "markdown", page])
    assert page.read_text() == fresh.decode()


@pytest.mark.parametrize("argument, cause", [
    ("-m lots", "--memory-limit"),
    ("--extended=modern,proxy_config=routelib", "proxy_config"),
    ("--colour", "--colour"),
])
def test_a_mistake_stops_start_up_with_one_line(argument, cause):
    result = run_to_end(argument)
    assert result.returncode == EX_USAGE
    [line] = result.stderr.splitlines()
    assert cause in line


def test_a_helm_charts_arguments_work_for_an_ordinary_user(start_server):
    server = start_server("-m 256", "--extended=modern,track_sizes", "-I 5m", "-c 500", "-v",
                          "-u 11211", unprivileged=True)
    settings = server.text().stats("settings")
    assert (settings["maxbytes"], settings["item_size_max"], settings["maxconns"]) == (
        256 << 20, 5 << 20, 500)
    assert server.log.count("-o modern, -o track_sizes") == 1


@pytest.mark.parametrize("size, limit", [
    ("96Mi", 96 << 20), ("1g", 1 << 30), ("0.25 GB", 256 << 20), ("100.1", 104_962_457)])
def test_the_option_and_the_command_read_a_size_alike(start_server, client, size, limit):
    assert start_server("-m", size).text().stats()["limit_maxbytes"] == limit
    assert client.command(f"cache_memlimit {size}") == "OK"
    assert client.stats()["limit_maxbytes"] == limit


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("size", [100, 100_000])
def test_the_smallest_cache_fills_up_or_evicts(start_server, threads, size):
    arguments = "-m", 1, "-I", "512k", "-t", threads
    keys, value = [f"key{number}" for number in range((2 << 20) // size)], b"x" * size
    client = start_server(*arguments, "-M").text()
    stored = next(n for n, key in enumerate(keys) if client.store("set", key, value) != "STORED")
    assert stored * size > 1 << 19 and client.get(keys[0]) == value

    client = start_server(*arguments).text()
    client.set_many((key, value) for key in keys)
    assert client.get(keys[-1]) == value and client.stats()["evictions"] > 0
    client.set("largest", "x" * 500_000)


def test_an_option_file_sits_under_the_command_line(launcher):
    file = launcher.directory() / "memcached.conf"
    file.write_text("-d\nlogfile /var/log/memcached.log\n-m 32\n-p 1\n-l 127.0.0.1\n")
    server = launcher.ringcached("--config", file)
    assert server.text().stats("settings")["maxbytes"] == 32 << 20
    assert server.text().stats()["pid"] == server.pid


def test_by_default_only_loopback_is_served_and_the_log_says_how_to_widen_it(server):
    expected = {f"tcp:127.0.0.1:{server.port}"}
    if has_ipv6_loopback():
        expected.add(f"tcp6:[::1]:{server.port}")
    assert listening_on(server) == expected
    assert "use -l" in server.log
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", server.port))


def test_several_addresses_each_with_its_own_protocol(launcher):
    other = launcher.free_port()
    server = launcher.ringcached("-l", "127.0.0.1,127.0.0.1", "-l",
                                 f"proto[ascii]:127.0.0.2:{other}")
    assert listening_on(server) == {f"tcp:{server.endpoint}", f"tcp:127.0.0.2:{other}"}
    assert serves(("127.0.0.2", other))


@pytest.mark.parametrize("ipv6_off, addresses, starts", [
    (True, "127.0.0.1,::1", True), (True, "[fd00::5]:1,127.0.0.1", True), (True, "::1", False),
    (True, "127.0.0.1,192.0.2.9", False), (False, "127.0.0.1,fd00::5", False)])
def test_a_missing_address_is_skipped_only_if_ipv6_is_off(launcher, ipv6_off, addresses, starts):
    with veth_pair(launcher)[0]:
        Path("/proc/sys/net/ipv6/conf/all/disable_ipv6").write_text(str(int(ipv6_off)))
        server = launcher.ringcached("-l", addresses, "-U", 11211, address=(LOOPBACK, 11211),
                                     wait=starts)
        if starts:
            assert listening_on(server) == {"tcp:127.0.0.1:11211", "udp:127.0.0.1:11211"}
            assert "IPv6 is off" in server.log
        else:
            assert server.wait() > 0 and "error: cannot listen on" in server.log


def test_ports_chosen_by_the_kernel_are_listed_in_a_file(launcher):
    file = launcher.directory() / "ports"
    launcher.ringcached("-l", LOOPBACK, "-p", -1, "-U", -1, wait=False,
                        env={"MEMCACHED_PORT_FILENAME": str(file)})
    wait_until(file.exists, "the port file appears")
    ports = re.fullmatch(r"TCP INET: (\d+)\nUDP INET: [1-9]\d*\n", file.read_text())
    assert serves((LOOPBACK, int(ports[1])))


@pytest.mark.parametrize("mode", [[], ["-d"]])
def test_a_taken_port_is_a_clear_error(server, start_server, mode):
    second = start_server(*mode, port=server.port, wait=False)
    assert second.wait() > 0
    assert re.search(rf"cannot listen on \S+:{server.port}: Address already in use", second.log)
    assert serves(server.address)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_an_immediate_restart_works(start_server, number):
    first = start_server()
    first.text().set("a", "x")
    assert first.stop(number) == (-number if number == signal.SIGKILL else 0)
    assert start_server(port=first.port).text().get("a") is None


def test_a_unix_socket_has_its_mode_and_is_removed_at_the_end(launcher):
    path = launcher.directory() / "socket"
    server = launcher.ringcached("-s", path, "-a", "660", address=str(path))
    assert listening_on(server) == {f"unix:{path}"}
    assert stat.S_IMODE(path.stat().st_mode) == 0o660
    assert server.stop() == 0
    assert not path.exists()


def test_a_unix_socket_is_taken_over_only_from_a_dead_server(launcher):
    path = str(launcher.directory() / "socket")
    first = launcher.ringcached("-s", path, address=path)
    assert launcher.ringcached("-s", path, address=path, wait=False).wait() > 0
    assert first.text().stats()["pid"] == first.pid
    first.kill()
    assert serves(launcher.ringcached("-s", path, address=path).address)


def test_a_unix_socket_never_replaces_a_file(launcher):
    path = launcher.directory() / "precious"
    path.write_text("keep")
    assert launcher.ringcached("-s", path, address=str(path), wait=False).wait() > 0
    assert path.read_text() == "keep"


def test_a_daemon_serves_by_the_time_its_parent_exits(start_server):
    parent = start_server("-d", "-P", "pid", wait=False)
    assert parent.wait() == 0
    pid_file = parent.directory / "pid"
    pid = int(pid_file.read_text())
    try:
        assert parent.text().stats()["pid"] == os.getsid(pid) == pid
    finally:
        os.kill(pid, signal.SIGTERM)
    wait_until(lambda: not pid_file.exists(), "the daemon removes its file")


@pytest.mark.parametrize("abstract", [False, True])
def test_the_service_manager_hears_of_readiness_and_of_stopping(launcher, abstract):
    path = str(launcher.directory() / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.settimeout(PATIENCE_SECONDS)
        manager.bind("\0" * abstract + path)
        server = launcher.ringcached(env={"NOTIFY_SOCKET": "@" * abstract + path}, wait=False)
        assert manager.recv(100) == b"READY=1"
        assert serves(server.address)
        assert server.stop() == 0
        assert manager.recv(100) == b"STOPPING=1"


@as_root
def test_every_thread_and_the_unix_socket_belong_to_the_user(launcher):
    directory = launcher.directory()
    os.chown(directory, NOBODY.pw_uid, NOBODY.pw_gid)
    path = directory / "socket"
    server = launcher.ringcached("-u", "nobody", "-t", 2, "-s", path, address=str(path))
    for thread in os.listdir(f"/proc/{server.pid}/task"):
        assert status_of(thread, "Uid") == [str(NOBODY.pw_uid)] * 4
        assert status_of(thread, "Gid") == [str(NOBODY.pw_gid)] * 4
        assert status_of(thread, "Groups") == []
        assert status_of(thread, "NoNewPrivs") == ["1"]
    assert path.stat().st_uid == NOBODY.pw_uid


@as_root
def test_an_unknown_user_stops_start_up(start_server):
    server = start_server("-u", "no-such-user", wait=False)
    assert server.wait() > 0
    assert "no-such-user" in server.log


def limiting(which, soft, hard):
    return lambda: resource.setrlimit(which, (soft, hard))


def test_the_file_limit_is_raised_to_fit_the_connections(start_server):
    server = start_server("-c", 500, preexec=limiting(resource.RLIMIT_NOFILE, 64, 1000))
    assert resource.prlimit(server.pid, resource.RLIMIT_NOFILE)[0] > 500


def test_the_connections_are_lowered_to_fit_a_hard_file_limit(start_server):
    server = start_server("-c", 500, unprivileged=True,
                          preexec=limiting(resource.RLIMIT_NOFILE, 64, 200))
    allowed = server.text().stats("settings")["maxconns"]
    assert 100 < allowed < 200
    assert f"lowering -c to {allowed} " in server.log


def test_core_dumps_are_turned_on(start_server):
    hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
    if hard == 0:
        pytest.skip("the hard limit forbids core files")
    server = start_server("-r", preexec=limiting(resource.RLIMIT_CORE, 0, hard))
    assert resource.prlimit(server.pid, resource.RLIMIT_CORE)[0] != 0


@pytest.mark.parametrize("allowed", [1, 256])
def test_memory_is_locked_or_the_log_says_why_not(start_server, allowed):
    try:
        subprocess.run("true", preexec_fn=limiting(resource.RLIMIT_MEMLOCK, *[allowed * MIB] * 2))
    except subprocess.SubprocessError:
        pytest.skip("the hard limit on locked memory is too low")
    server = start_server("-k", "-t", 2, stay_root=False, prefix=WITHOUT_RAISING_LIMITS,
                          preexec=limiting(resource.RLIMIT_MEMLOCK, *[allowed * MIB] * 2))
    server.wait_for_log("listening on")
    fill(server.text(), 40)
    rollup = Path(f"/proc/{server.pid}/smaps").read_text()
    locked = sum(map(int, re.findall(r"^Locked:\s+(\d+)", rollup, re.M))) * KIB
    assert (locked > 40 * MIB) == (allowed > 1) == ("-k: cannot lock" not in server.log)


@pytest.mark.parametrize("limit, allowed, least_items",
                         [(64, 256, 55_000), (64, 96, 10_000), (10_000, 96, 2000)])
def test_memory_is_committed_as_it_is_used(start_server, limit, allowed, least_items):
    """The limit on data counts as strict overcommit does. With too little, the cache is smaller."""
    client = start_server("-m", limit, "-t", 2,
                          preexec=limiting(resource.RLIMIT_DATA, *[allowed * MIB] * 2)).text()
    fill(client, 100)
    stats = client.stats()
    assert stats["curr_items"] > least_items and stats["store_no_memory"] == 0


def test_large_pages_make_the_memory_resident_at_once(start_server):
    assert start_server().rss() < 32 * MIB < 56 * MIB < start_server("-L").rss() < rss_bound(64)


def test_very_verbose_logs_commands_and_replies_but_no_value(start_server):
    server = start_server("-vv")
    client = server.text()
    client.set("a\x1b", "secret")
    assert client.gets("a\x1b", "b")
    server.binary().call(Opcode.GET, "c")
    server.wait_for_log(r"<\d+ binary opcode 0x00 c\n.*>\d+ binary status 0x01")
    assert re.findall(r"([<>])\d+ (.*)", server.log)[:5] == [
        ("<", r"set a\x1b 0 0 6"), (">", "STORED"), ("<", r"gets a\x1b b"),
        (">", r"VALUE a\x1b 0 6 1"), (">", "END")]
    assert "secret" not in server.log


def test_a_log_that_nobody_reads_does_not_stop_the_server(start_server, launcher):
    unread, log = os.pipe()
    for descriptor in unread, log:
        launcher.callback(os.close, descriptor)
    server = start_server("-vv", preexec=lambda: os.dup2(log, 2))
    server.text().set_many((n, "x") for n in range(10_000))
    assert server.stop() == 0


def test_default_workers_follow_the_affinity_mask(start_server):
    core = min(os.sched_getaffinity(0))
    server = start_server("-m", 1024, preexec=lambda: os.sched_setaffinity(0, {core}))
    assert server.text().stats()["threads"] == 1
