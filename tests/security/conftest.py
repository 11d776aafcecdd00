import pytest

from security.certificates import Authority


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="session")
def stranger(tmp_path_factory):
    """An authority that no server trusts at first."""
    return Authority(tmp_path_factory.mktemp("stranger"))


@pytest.fixture
def start_tls(start_server, authority):
    """Like start_server, with -Z and a certificate from `authority`."""
    def start(*arguments, identity=authority.server, **options):
        files = f"ssl_chain_cert={identity.certificate},ssl_key={identity.key}"
        return start_server("-Z", "-o", files, *arguments, **options)

    return start
