import pytest

from flow.lab import Lab


@pytest.fixture
def lab(launcher):
    return Lab(launcher)


@pytest.fixture
def wired_lab(launcher):
    return Lab(launcher, wired=True)
