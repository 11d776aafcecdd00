"""PHP's memcached extension, Ruby's Dalli and Node's memjs, each driven by a file in scripts/."""

import json
from pathlib import Path

import pytest

from harness.parallel import in_parallel
from harness.programs import run

HERE = Path(__file__).parent
SCRIPTS = HERE / "scripts"
ONCE = [True, False]


@pytest.mark.parametrize("protocol", ["text", "binary"])
def test_php(server, protocol):
    assert json.loads(run("php", SCRIPTS / "cache.php", *server.address, protocol)) == {
        "values": {"int": 7, "float": 1.5, "bool": True, "array": {"a": [1]}, "text": "abc"},
        "add": ONCE, "cas": [*ONCE, 3], "counter": [10, 9, 9], "touch": ONCE, "delete": ONCE,
        "too_large": True, "version": ["1.6.45"], "items": 5}


def test_php_lists_all_keys(server):
    items = {f"key{number}": "v" * number ** 2 for number in range(300)}
    server.text().set_many(items.items())
    listed = json.loads(run("php", SCRIPTS / "all_keys.php", *server.address))
    assert sorted(listed) == sorted(items)


def visit(server, session, requests):
    return run("php", SCRIPTS / "session.php", server.endpoint, session, requests)


def test_php_sessions_are_locked(start_server):
    server = start_server("-t", 4)
    session = visit(server, "unknown", 1)
    assert in_parallel(lambda _: visit(server, session, 25), range(4)) == [session] * 4
    client = server.text()
    assert client.get(f"memc.sess.key.{session}") == b"visits|i:101;"
    assert client.get(f"memc.sess.key.lock.{session}") is None


def test_php_s_probe_for_a_session_does_not_create_it(server):
    assert "forged" not in (visit(server, "forged", 1), visit(server, "forged", 1))
    assert server.text().get("memc.sess.key.forged") is None


def test_dalli(server):
    assert json.loads(run("ruby", SCRIPTS / "dalli.rb", server.endpoint)) == {
        "values": [{"a": [1]}, "abc", None], "add": ONCE, "cas": [*ONCE, 3],
        "counter": [None, 10, 7], "touch": [True, 3, False], "many": list(range(500)),
        "delete": ONCE, "version": ["1.6.45"], "items": "503", "flushed": {}}


def test_memjs(server):
    if not (HERE / "node_modules" / "memjs").exists():
        run("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", cwd=HERE, timeout=120)
    assert json.loads(run("node", SCRIPTS / "memjs.js", server.endpoint)) == {
        "add": ONCE, "replace": ONCE, "values": ["abc", None], "counter": [10, 7], "touch": ONCE,
        "many": list(range(500)), "delete": ONCE, "items": "501", "flushed": None}
