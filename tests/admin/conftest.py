"""Fixtures for the tests of statistics, dumps and watchers."""

import pytest

from harness.binary import Opcode, Status, store_extras


@pytest.fixture
def server(start_server):
    """With several workers, since most of these commands gather from all of them."""
    return start_server("-t", 3, "-m", 128)


@pytest.fixture
def store_any_key(server):
    """Stores under a key of any bytes, as only the binary dialect can."""
    connection = server.binary()

    def store(key):
        assert connection.call(Opcode.SET, key, b"v", store_extras()).status == Status.OK

    return store


@pytest.fixture
def forging_key():
    """A key that would end its line and start others, if it were written as it is."""
    return b"a\r\nEND\r\nITEM x \x00\xff%41:b\n"
