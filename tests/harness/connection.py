"""A buffered stream connection, the base of the text and binary clients."""

import socket

from harness.waiting import PATIENCE_SECONDS


def as_bytes(value):
    return value if isinstance(value, bytes) else str(value).encode()


def open_socket(address):
    """Connects to a (host, port) pair or to the path of a UNIX socket."""
    if isinstance(address, tuple):
        sock = socket.create_connection(address, PATIENCE_SECONDS)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return sock
    sock = socket.socket(socket.AF_UNIX)
    sock.settimeout(PATIENCE_SECONDS)
    try:
        sock.connect(str(address))
    except OSError:
        sock.close()
        raise
    return sock


class Connection:
    """Owns a connected socket, plain or TLS. A read that meets the end raises EOFError."""

    def __init__(self, sock):
        self.socket = sock
        self._reader = sock.makefile("rb", 1 << 16)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._reader.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(as_bytes(data))

    def read(self, size):
        data = self._reader.read(size)
        if len(data) < size:
            raise EOFError(f"closed after {len(data)} of {size} bytes: {data[:200]!r}")
        return data

    def read_raw_line(self):
        line = self._reader.readline()
        if not line.endswith(b"\n"):
            raise EOFError(f"closed in place of a whole line: {line[:200]!r}")
        return line

    def read_some(self):
        """What has arrived, waiting for at least a byte; empty once the server has closed."""
        try:
            return self._reader.read1()
        except ConnectionResetError:
            return b""

    def read_until_closed(self):
        return b"".join(iter(self.read_some, b""))
