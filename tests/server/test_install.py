"""What `meson install` puts in place, used as an ordinary user would use it."""

import re
import subprocess
from pathlib import Path

import pytest

from harness.process import LOOPBACK
from harness.programs import run
from harness.server import BUILD, ROOT, Server
from harness.users import ordinary_user


@pytest.fixture(scope="module")
def destination(module_launcher):
    directory = module_launcher.directory()
    directory.chmod(0o755)
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", directory)
    return directory


@pytest.fixture(scope="module")
def files(destination):
    return {path.name: path for path in destination.rglob("*") if path.is_file()}


def start(launcher, command, **env):
    port = launcher.free_port()
    directory = launcher.directory()
    directory.chmod(0o755)
    return launcher.adopt(
        Server([*command, "-p", port], directory, (LOOPBACK, port), env=env, **ordinary_user()))


def rendered(manual_page):
    groff = subprocess.run(["groff", "-man", "-ww", "-Tascii", "-P-cbou", manual_page],
                           capture_output=True, text=True, check=True)
    assert groff.stderr == ""
    return groff.stdout


def test_exactly_the_products_files_are_installed(files):
    assert {name: path.parent.name for name, path in files.items()} == {
        "ringcached": "bin",
        "ringcache-bench": "bin",
        "ringcached.1": "man1",
        "ringcache-bench.1": "man1",
        "ringcached.service": "system",
        "xdp.conf": "ringcache",
        "NOTICES": "ringcache",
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
    page = rendered(files[f"{program}.1"])
    options = set(re.findall(r"--[a-z][a-z-]*|-o [a-z]+_[a-z_]+", usage))
    assert options and not {option for option in options if option not in page}


def test_the_manual_page_has_the_commands_that_memcached_lacks(files):
    row = re.search(r".*ringcached's own\).*", (ROOT / "docs" / "commands.md").read_text())[0]
    page = rendered(files["ringcached.1"])
    for command in re.findall("`(.+?)`", row):
        assert re.search(rf"^ +{command}\b", page, re.MULTILINE), command


def test_the_unit_starts_the_installed_server(destination, files):
    program = re.search(r"^ExecStart=(\S+)", files["ringcached.service"].read_text(), re.MULTILINE)
    assert Path(f"{destination}{program[1]}") == files["ringcached"]
