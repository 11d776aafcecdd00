"""Traffic over TLS: whole, in pieces, large, slow and broken."""

import random
import ssl

import pytest
from pymemcache.client.base import Client

from harness.binary import BinaryClient, Opcode, store_extras
from harness.connection import Connection
from harness.process import LOOPBACK
from harness.text import encode
from harness.waiting import wait_until
from security.certificates import OLD_VERSIONS, VERSIONS, connect, is_served

MIB = 1 << 20


class RecordClient(Connection):
    """A TLS client that lets a test choose how its ciphertext travels."""

    def __init__(self, sock, context, piece=MIB):
        super().__init__(sock)
        self.piece = piece
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=LOOPBACK)
        self._complete(self._tls.do_handshake)
        self.transmit(self._outgoing.read())

    def _complete(self, step):
        while True:
            try:
                return step()
            except ssl.SSLWantReadError:
                self.transmit(self._outgoing.read())
                received = self.read_some()
                assert received, "closed without a goodbye"
                self._incoming.write(received)

    def transmit(self, ciphertext):
        for start in range(0, len(ciphertext), self.piece):
            self.send(ciphertext[start:start + self.piece])

    def seal(self, plain):
        self._tls.write(plain)
        return self._outgoing.read()

    def next_record(self):
        """Empty after the server's goodbye."""
        return self._complete(lambda: self._tls.read(MIB))


@pytest.fixture
def server(start_tls):
    return start_tls()


@pytest.fixture
def client(server, authority):
    with connect(server.address, authority.context()) as client:
        yield client


@pytest.mark.sanitize
@pytest.mark.parametrize("version", VERSIONS)
def test_pymemcache(server, authority, version):
    cache = Client(server.address, tls_context=authority.context(version=version))
    items = {f"key{number}": b"v" * number ** 2 for number in range(200)}
    assert cache.set_many(items, noreply=False) == []
    assert cache.get_many([*items, "missing"]) == items
    assert cache.cas("key1", b"new", cache.gets("key1")[1], noreply=False)
    cache.close()


def test_binary_protocol(client):
    with BinaryClient(client.socket) as binary:
        binary.call(Opcode.SET, "key", "value", store_extras())
        assert binary.call(Opcode.GET, "key").value == b"value"


@pytest.mark.sanitize
def test_values_of_every_size_around_a_record(start_tls, authority):
    server = start_tls("-I", "4m")
    with connect(server.address, authority.context()) as client:
        for size in [0, *range(16340, 16390, 3), 32768, 100_000, 3 * MIB]:
            value = random.Random(size).randbytes(size)
            client.set("key", value)
            assert client.get("key") == value


@pytest.mark.sanitize
def test_a_client_that_reads_late_gets_everything_and_holds_little(server, client, authority):
    value = random.Random(1).randbytes(500_000)
    client.set("large", value)
    client.send(encode("get large") * 100)
    with connect(server.address, authority.context()) as other:
        wait_until(lambda: other.stats()["get_hits"] > 0, "the first reply is under way")
        assert other.stats()["get_hits"] < 100
    for _ in range(100):
        assert client.read_items()["large"].value == value


@pytest.mark.sanitize
@pytest.mark.parametrize("version", VERSIONS)
def test_ciphertext_may_arrive_a_byte_at_a_time(server, authority, version):
    with RecordClient(server.connect(), authority.context(version=version), piece=1) as client:
        client.transmit(client.seal(encode("set key 0 0 2 noreply", "hi") + encode("mg key v")))
        assert client.next_record() == b"VA 2\r\nhi\r\n"


def test_pipelined_replies_share_a_record_and_quit_says_goodbye(server, authority):
    with RecordClient(server.connect(), authority.context()) as client:
        client.transmit(client.seal(encode("mn") * 16 + encode("quit")))
        assert client.next_record() == b"MN\r\n" * 16
        assert client.next_record() == b""


@pytest.mark.sanitize
def test_a_goodbye_is_answered_after_the_writes_before_it(server, client, authority):
    with connect(server.address, authority.context()) as leaving:
        leaving.send(encode("set key 0 0 2 noreply", "hi"))
        leaving.socket.unwrap()
    assert client.get("key") == b"hi"


@pytest.mark.sanitize
def test_a_damaged_record_is_not_served(server, client, authority):
    with RecordClient(server.connect(), authority.context()) as damaged:
        record = bytearray(damaged.seal(encode("set key 0 0 2", "hi")))
        record[-1] ^= 1
        damaged.transmit(bytes(record))
        with pytest.raises(ssl.SSLError, match="BAD_RECORD_MAC"):
            damaged.next_record()
    stats = client.stats()
    assert (stats["cmd_set"], stats["ssl_proto_errors"], stats["ssl_handshake_errors"]) == (0, 1, 0)


@pytest.mark.sanitize
def test_plain_text_is_not_served(server, client):
    plain = server.text()
    plain.send(encode("set key 0 0 2", "hi"))
    assert b"STORED" not in plain.read_until_closed()
    stats = client.stats()
    assert (stats["cmd_set"], stats["ssl_proto_errors"], stats["ssl_handshake_errors"]) == (0, 0, 1)


def test_a_stall_in_a_handshake_or_record_is_shed_but_an_idle_session_is_not(start_tls, authority):
    server = start_tls("-o", "stall_timeout=1")
    with connect(server.address, authority.context()) as idle:
        assert idle.command("mn") == "MN"
        in_handshake = server.text()
        in_handshake.send(b"\x16\x03\x01")
        with RecordClient(server.connect(), authority.context()) as in_record:
            in_record.transmit(in_record.seal(encode("mn"))[:5])
            in_record.read_until_closed()
        in_handshake.read_until_closed()
        assert idle.stats()["shed_stalled_request"] == 2


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
@pytest.mark.parametrize("minimum", range(4))
def test_minimum_version(start_tls, authority, minimum):
    server = start_tls("-o", f"ssl_min_version={minimum}")
    versions = OLD_VERSIONS + VERSIONS
    served = [each for each in versions
              if is_served(server.address, authority.context(version=each))]
    assert served == versions[minimum:]


def test_cipher_list(start_tls, authority):
    cipher = "ECDHE-ECDSA-CHACHA20-POLY1305"
    server = start_tls("-o", f"ssl_ciphers={cipher}")
    with connect(server.address, authority.context(version=VERSIONS[0])) as client:
        assert client.socket.cipher()[0] == cipher


@pytest.mark.parametrize("cached", [False, True])
def test_a_client_without_tickets_resumes_only_from_the_session_cache(start_tls, authority, cached):
    server = start_tls(*["-o", "ssl_session_cache"] * cached)
    context = authority.context(version=VERSIONS[0])
    context.options |= ssl.OP_NO_TICKET
    with connect(server.address, context) as first:
        assert first.command("mn") == "MN"
        session = first.socket.session
    with connect(server.address, context, session) as second:
        assert second.socket.session_reused == cached
        assert second.stats().get("ssl_new_sessions") == (1 if cached else None)
