"""pymemcache, pylibmc, and Django's cache on top of each."""

import pylibmc
import pytest
from django.core.cache.backends.memcached import PyLibMCCache, PyMemcacheCache
from pymemcache.client.base import Client
from pymemcache.exceptions import MemcacheClientError, MemcacheServerError

MANY = {f"key{number}": b"v" * number for number in range(500)}
LARGE = bytes(range(256)) * 3000
TOO_LARGE = b"x" * (2 << 20)


class TestPymemcache:
    @pytest.fixture(params=[True, False], ids=["noreply", "reply"])
    def cache(self, request, server):
        client = Client(server.address, default_noreply=request.param)
        yield client
        client.close()

    def test_storage(self, cache):
        cache.add("a", b"b")
        cache.add("a", b"ignored")
        cache.replace("missing", b"ignored")
        cache.append("a", b"c")
        cache.prepend("a", b"a")
        cache.set("large", LARGE)
        assert cache.get_many(["a", "missing", "large"]) == {"a": b"abc", "large": LARGE}
        cache.touch("a", -1)
        cache.delete("large")
        assert cache.get_many(["a", "large"]) == {}

    def test_many_keys(self, cache):
        assert cache.set_many(MANY) == []
        assert cache.get_many(MANY) == MANY
        cache.flush_all()
        assert cache.get_many(MANY) == {}

    def test_cas(self, cache):
        assert cache.cas("a", b"x", b"1") is None
        cache.set("a", b"x")
        _, token = cache.gets("a")
        assert [cache.cas("a", value, token) for value in (b"y", b"z")] == [True, False]
        assert cache.get("a") == b"y"

    def test_counters(self, cache):
        assert cache.incr("n", 1) is None
        cache.set("n", 9)
        assert (cache.incr("n", 1), cache.decr("n", 100)) == (10, 0)
        cache.set("n", "nine")
        with pytest.raises(MemcacheClientError, match="non-numeric"):
            cache.incr("n", 1)

    def test_too_large(self, cache):
        cache.set("a", TOO_LARGE, noreply=True)
        assert cache.get("a") is None
        with pytest.raises(MemcacheServerError, match="too large"):
            cache.set("a", TOO_LARGE, noreply=False)

    def test_inspection(self, cache):
        cache.set("a", b"hello")
        assert cache.version() == b"1.6.45"
        assert cache.stats()[b"curr_items"] == 1
        assert cache.stats("settings")[b"maxbytes"] == 64 << 20
        assert cache.stats("cachedump", "1", "0") == {b"a": b"[5 b; 0 s]"}
        assert cache.cache_memlimit(128)


class TestPylibmc:
    @pytest.fixture(params=[False, True], ids=["text", "binary"])
    def cache(self, request, server):
        client = pylibmc.Client([server.endpoint], binary=request.param,
                                behaviors={"cas": True, "tcp_nodelay": True})
        yield client
        client.disconnect_all()

    def test_types_survive_in_the_flags(self, cache):
        values = {"bytes": LARGE, "text": "café", "int": 7, "bool": True, "object": {"a": [1]}}
        assert cache.set_multi(values) == []
        assert cache.get_multi([*values, "missing"]) == values

    def test_storage(self, cache):
        assert [cache.add("a", b"x"), cache.add("a", b"y"), cache.replace("a", b"b")] == [
            True, False, True]
        assert cache.append("a", b"c") and cache.prepend("a", b"a") and cache.touch("a", 100)
        assert cache.get("a") == b"abc"
        assert [cache.delete("a"), cache.delete("a"), cache.touch("a", 100)] == [True, False, False]

    def test_many_keys(self, cache):
        assert cache.set_multi(MANY) == []
        assert cache.get_multi(list(MANY)) == MANY
        cache.flush_all()
        assert cache.get_multi(list(MANY)) == {}

    def test_cas(self, cache):
        cache.set("a", 1)
        _, token = cache.gets("a")
        assert [cache.cas("a", 2, token), cache.cas("a", 3, token), cache.get("a")] == [
            True, False, 2]

    def test_counters(self, cache):
        with pytest.raises(pylibmc.NotFound):
            cache.incr("n")
        cache.set("n", 99)
        assert [cache.incr("n"), cache.decr("n", 95), cache.get("n")] == [100, 5, 5]

    def test_too_large(self, cache):
        with pytest.raises(pylibmc.TooBig):
            cache.set("a", TOO_LARGE)

    def test_stats(self, cache):
        cache.set("a", 1)
        [(_, stats)] = cache.get_stats()
        assert (stats["version"], stats["curr_items"]) == (b"1.6.45", b"1")


class TestDjango:
    @pytest.fixture(params=[PyMemcacheCache, PyLibMCCache])
    def cache(self, request, server):
        backend = request.param(server.endpoint, {})
        yield backend
        backend._cache.disconnect_all()

    def test_storage(self, cache):
        assert cache.get_or_set("clé", {"user": 1}) == {"user": 1}
        assert not cache.add("clé", "other")
        assert cache.set_many(MANY) == []
        assert cache.get_many(MANY) == MANY
        cache.delete_many(MANY)
        assert list(cache.get_many(["clé", *MANY])) == ["clé"]
        cache.clear()
        assert "clé" not in cache

    def test_counters(self, cache):
        with pytest.raises(ValueError):
            cache.incr("n")
        cache.set("n", 10)
        assert [cache.decr("n"), cache.get("n"), cache.incr("n", 5)] == [9, 9, 14]

    def test_timeouts(self, cache, server):
        """Django sends 0 as a negative time, and over 30 days as a Unix time."""
        year = 365 * 86400
        for key, timeout in dict(gone=0, forever=None, year=year, touched=5).items():
            cache.set(key, 1, timeout)
        assert cache.touch("touched", None) and not cache.touch("gone")
        client = server.text()
        left = {key: int(client.meta(f"mg :1:{key} t").flags["t"])
                for key in ("forever", "year", "touched")}
        assert left == {"forever": -1, "year": pytest.approx(year, abs=60), "touched": -1}
