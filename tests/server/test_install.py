"""What `meson install` puts in place, used as an ordinary user would use it."""

import configparser
import os
import pwd
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.process import LOOPBACK
from harness.programs import run
from harness.server import BUILD, ROOT, Server


@pytest.fixture(scope="module")
def destination(module_launcher):
    directory = module_launcher.directory()
    directory.chmod(0o755)
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", directory)
    return directory


@pytest.fixture(scope="module")
def files(destination):
    return {path.name: path for path in destination.rglob("*") if path.is_file()}


def ordinary_user():
    nobody = pwd.getpwnam("nobody")
    root = os.geteuid() == 0
    return dict(user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[]) if root else {}


def start(launcher, command, host=LOOPBACK, **env):
    port = launcher.free_port()
    directory = launcher.directory()
    directory.chmod(0o755)
    return launcher.adopt(
        Server([*command, "-p", port], directory, (host, port), env=env, **ordinary_user()))


def test_exactly_the_products_files_are_installed(files):
    assert {name: path.parent.name for name, path in files.items()} == {
        "ringcached": "bin",
        "ringcache-bench": "bin",
        "ringcached.1": "man1",
        "ringcache-bench.1": "man1",
        "ringcached.service": "system",
    }


def test_the_installed_server_runs_the_readmes_examples(launcher, files):
    client = start(launcher, [files["ringcached"]]).text()
    client.set("a", "x")
    assert client.lines("gets a") == ["VALUE a 0 1 1", "x"]
    client.set("a", "y")
    assert client.command("cas a 0 0 1 1", "z") == "EXISTS"
    assert client.command("cas a 0 0 1 2", "z") == "STORED"
    client.set_many([("b", b"x"), ("c", b"x")])
    assert client.stats("items")["items:1:number"] == 3
    assert sorted(client.lines("stats cachedump 1 0")) == [f"ITEM {k} [1 b; 0 s]" for k in "abc"]


def test_the_installed_server_allocates_with_jemalloc(launcher, files):
    server = start(launcher, [files["ringcached"]], MALLOC_CONF="stats_print:true")
    assert server.stop() == 0
    assert re.search(r"^small: +\d+ +[1-9]", server.log, re.MULTILINE)


@pytest.mark.parametrize("program", ["ringcached", "ringcache-bench"])
def test_the_manual_page_renders_and_has_every_option(files, program):
    usage = subprocess.check_output([files[program], "--help"], text=True, **ordinary_user())
    page = subprocess.run(["groff", "-man", "-ww", "-Tascii", "-P-cbou", files[f"{program}.1"]],
                          capture_output=True, text=True, check=True)
    assert page.stderr == ""
    options = set(re.findall(r"--[a-z][a-z-]*|-o [a-z]+_[a-z_]+", usage))
    assert options and not {option for option in options if option not in page.stdout}


def test_the_unit_starts_the_installed_server_and_allows_io_uring(destination, files):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(files["ringcached.service"])
    service = unit["Service"]
    assert Path(f"{destination}{service['ExecStart'].split()[0]}") == files["ringcached"]
    assert service["Type"] == "notify"
    assert {"io_uring_setup", "io_uring_enter", "io_uring_register"} <= set(
        service["SystemCallFilter"].split())


@pytest.mark.parametrize("arguments", [["-m", "32"], ["memcached", "-m 32"]])
def test_the_images_entry_point_runs_the_server_as_memcached(launcher, files, arguments):
    directory = launcher.directory()
    directory.chmod(0o755)
    (directory / "memcached").symlink_to(files["ringcached"])
    entry_point = shutil.copy(ROOT / "packaging" / "docker-entrypoint", directory)
    server = start(launcher, [entry_point, *arguments], "127.0.0.2", PATH=str(directory),
                   RINGCACHE_LISTEN="127.0.0.2")
    assert server.text().stats("settings")["maxbytes"] == 32 << 20
    assert Path(f"/proc/{server.pid}/comm").read_text() == "memcached\n"
