import pytest

from security.certificates import Authority


@pytest.fixture(scope="session")
def stranger(tmp_path_factory):
    """An authority that no server trusts at first."""
    return Authority(tmp_path_factory.mktemp("stranger"))


@pytest.fixture
def start_tls(start_server, authority):
    """Like start_server, with -Z and a certificate from `authority`."""
    def start(*arguments, identity=authority.server, **options):
        return start_server(*identity.server_options(), *arguments, **options)

    return start
