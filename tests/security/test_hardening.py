"""The linker's and compiler's defences are in the binary."""

import re

import pytest

from harness.programs import run
from harness.server import RINGCACHED


@pytest.mark.parametrize("part, mark", [
    ("--dynamic", r"Flags:.* PIE"),
    ("--dynamic", r"Flags:.* NOW"),
    ("--program-headers", r"GNU_RELRO"),
    ("--program-headers", r"GNU_STACK.* RW "),
    ("--dyn-syms", r"__stack_chk_fail"),
])
def test_the_binary_is_hardened(part, mark):
    assert re.search(mark, run("readelf", "--wide", part, RINGCACHED))
