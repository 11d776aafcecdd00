"""Two new network namespaces, joined by a veth pair and to nothing else."""

import contextlib
import secrets
import subprocess
from collections.abc import Iterator

from bench.compare.machine import Unavailable

INTERFACE = "veth0"
SERVER_ADDRESS = "192.0.2.1"
CLIENT_ADDRESS = "192.0.2.2"


def _run(*command: str) -> None:
    try:
        subprocess.run(command, check=True, capture_output=True, text=True)
    except FileNotFoundError:
        raise Unavailable("veth needs iproute2") from None
    except subprocess.CalledProcessError as error:
        raise Unavailable(f"veth needs root and ethtool ({error.stderr.strip()})") from None


@contextlib.contextmanager
def pair() -> Iterator[tuple[list[str], list[str]]]:
    """Yields the command prefixes that enter the server's and the client's namespace."""
    stem = f"ringcache-bench-{secrets.token_hex(4)}"
    server, client = f"{stem}-server", f"{stem}-client"
    with contextlib.ExitStack() as cleanup:
        for namespace in server, client:
            _run("ip", "netns", "add", namespace)
            cleanup.callback(_run, "ip", "netns", "delete", namespace)
        _run("ip", "-n", server, "link", "add", INTERFACE, "type", "veth",
             "peer", "name", INTERFACE, "netns", client)
        for namespace, address in (server, SERVER_ADDRESS), (client, CLIENT_ADDRESS):
            _run("ip", "-n", namespace, "address", "add", f"{address}/24", "dev", INTERFACE)
            _run("ip", "-n", namespace, "link", "set", INTERFACE, "up")
        # With offload veth leaves checksums unfinished, and the AF_XDP path verifies them.
        _run("ip", "netns", "exec", client, "ethtool", "-K", INTERFACE, "tx", "off")
        yield ["ip", "netns", "exec", server], ["ip", "netns", "exec", client]
