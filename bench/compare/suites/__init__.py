"""The suites, in the order in which they run and are reported."""

from bench.compare.suite import Suite
from bench.compare.suites.bypass import Bypass
from bench.compare.suites.compression import CompressedDensity, CompressedMisses, CompressedReads
from bench.compare.suites.cost import Cost, Interfaces, OtherLoads
from bench.compare.suites.density import Density
from bench.compare.suites.flash import Flash
from bench.compare.suites.idle import Idle
from bench.compare.suites.latency import Latency
from bench.compare.suites.memtier import Memtier
from bench.compare.suites.misses import EvenMisses, Misses
from bench.compare.suites.scaling import Scaling
from bench.compare.suites.sessions import Sessions
from bench.compare.suites.xdp_tcp import XdpTcp

SUITES: list[Suite] = [Cost(), Interfaces(), OtherLoads(), Scaling(), Latency(), Idle(), Density(),
                       CompressedDensity(), CompressedReads(), Misses(), EvenMisses(),
                       CompressedMisses(), Sessions(), Flash(), Bypass(), XdpTcp(), Memtier()]
