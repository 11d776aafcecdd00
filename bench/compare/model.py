"""What a measurement is made of: who runs, set up how, under which load."""

import enum
from dataclasses import dataclass, replace

from bench.compare.machine import Placement

# One run's figures, by the names in ringcache-bench's JSON. Those without a value are left out.
Sample = dict[str, float]


class Failure(Exception):
    """A server or a client did not do its job."""


class Transport(enum.Enum):
    TCP = enum.auto()
    UNIX = enum.auto()
    UDP = enum.auto()
    TLS = enum.auto()
    VETH_UDP = enum.auto()
    VETH_TCP = enum.auto()
    # The same, but each end receives on a thread of its own, and is charged for it.
    SPLIT_VETH_TCP = enum.auto()


@dataclass(frozen=True)
class Contender:
    """A program with its flags. `name` labels its results."""

    name: str
    program: str
    flags: tuple[str, ...] = ()
    workers: int = 1


def ours_with(name: str, *flags: str, workers: int = 1) -> Contender:
    return Contender(f"ringcached, {name}", "ringcached", flags, workers)


OURS = Contender("ringcached", "ringcached")
STOCK = Contender("memcached", "memcached")
POGOCACHE = Contender("Pogocache", "pogocache")
FLOOR = Contender("floor", "floor")
CACHES = (OURS, STOCK, POGOCACHE)
PAIR = (OURS, STOCK)
AS_DEPLOYED = tuple(replace(contender, workers=4) for contender in PAIR)
EPOLL = ours_with("epoll", "--backend=epoll")


@dataclass(frozen=True)
class Setup:
    """How servers are started and filled. Rows with equal setups share their servers."""

    keys: int = 1_000_000
    key_size: int = 20
    value_size: int = 100
    counters: bool = False
    memory_mb: int = 1024
    max_connections: int = 1024
    transport: Transport = Transport.TCP
    placement: Placement = Placement.SHARED
    loss: float = 0  # of the frames on veth, once the cache is filled

    @property
    def data_flags(self) -> list[str]:
        return [f"--keys={self.keys}", f"--key-size={self.key_size}",
                f"--value-size={self.value_size}"]


@dataclass(frozen=True)
class Row:
    """`name` selects it with --only, and `load` holds options of ringcache-bench."""

    name: str
    title: str
    load: str = ""
    target: float | None = None
    setup: Setup = Setup()
    contenders: tuple[Contender, ...] = CACHES
    remark: str = ""  # for the report, on whatever the user's options have made of the row
