"""Who may connect over TLS, which files are accepted, and replacing them while running."""

import shutil
import signal

import pytest

from harness.parallel import in_parallel, repeating
from harness.process import LOOPBACK
from harness.programs import run
from harness.waiting import wait_until
from security.certificates import OLD_VERSIONS, VERSIONS, connect, is_served, redated


def who_is_served(address, authority, stranger):
    identities = {"anonymous": None, "known": authority.client, "stranger": stranger.client}
    return {name for name, identity in identities.items()
            if is_served(address, authority.context(identity))}


@pytest.mark.parametrize("mode, served", [
    (0, {"anonymous", "known", "stranger"}), (1, {"anonymous", "known"}), (2, {"known"}),
    (3, {"known"})])
def test_verify_mode(start_tls, authority, stranger, mode, served):
    server = start_tls("-o", f"ssl_verify_mode={mode},ssl_ca_cert={authority.root}")
    assert who_is_served(server.address, authority, stranger) == served


@pytest.fixture
def listeners(launcher, start_tls, authority):
    addresses = {kind: (LOOPBACK, launcher.free_port()) for kind in ("notls", "btls", "mtls")}
    listed = ",".join(f"{kind}:{host}:{port}" for kind, (host, port) in addresses.items())
    server = start_tls("-l", listed, "-o", f"ssl_verify_mode=1,ssl_ca_cert={authority.root}",
                       address=addresses["notls"])
    return server, addresses["btls"], addresses["mtls"]


@pytest.mark.sanitize
def test_each_listener_has_its_own_rule(listeners, authority, stranger):
    server, basic, mutual = listeners
    assert server.text().command("mn") == "MN"
    assert who_is_served(basic, authority, stranger) == {"anonymous", "known", "stranger"}
    assert who_is_served(mutual, authority, stranger) == {"known"}


@pytest.mark.parametrize("version", VERSIONS)
def test_resuming_does_not_replace_a_client_certificate(listeners, authority, version):
    _, basic, mutual = listeners
    context = authority.context(version=version)
    with connect(basic, context) as first:
        assert first.command("mn") == "MN"
        session = first.socket.session
    assert not is_served(mutual, context, session)
    with connect(basic, context, session) as again:
        assert again.socket.session_reused


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
def test_an_old_version_does_not_admit_a_weak_certificate(start_tls, authority):
    server = start_tls("-o", f"ssl_min_version=0,ssl_verify_mode=2,ssl_ca_cert={authority.root}")
    assert [is_served(server.address, authority.context(identity, OLD_VERSIONS[0]))
            for identity in (authority.client, authority.weak_client)] == [True, False]


# ---- Files ----

def test_the_key_may_be_der_or_in_the_chain_s_file(start_server, start_tls, authority, tmp_path):
    both, der = tmp_path / "both.pem", tmp_path / "key.der"
    both.write_text("".join(path.read_text() for path in authority.server), newline="\r\n")
    run("openssl", "pkey", "-in", authority.server.key, "-outform", "DER", "-out", der)
    for server in (start_server("-Z", "-o", f"ssl_chain_cert={both}"),
                   start_tls("-o", "ssl_keyformat=2", identity=authority.server._replace(key=der))):
        assert is_served(server.address, authority.context())


@pytest.mark.sanitize
@pytest.mark.parametrize("option, file, cause", [
    ("ssl_chain_cert", "missing", "No such file"),
    ("ssl_chain_cert", "junk", "no start line"),
    ("ssl_key", "missing", "No such file"),
    ("ssl_key", "junk", "no private key"),
    ("ssl_key", "client.key", "mismatch"),
    ("ssl_key", "locked", "passphrase"),
    ("ssl_ca_cert", "missing", "No such file"),
    ("ssl_ca_cert", "junk", "no certificate"),
    ("ssl_ciphers", "junk", "loading the ciphers"),
])
def test_a_bad_file_stops_start_up(start_tls, authority, tmp_path, option, file, cause):
    (tmp_path / "junk").write_text("not PEM\n")
    authority.client.copy_to(tmp_path)
    run("openssl", "pkey", "-in", authority.server.key, "-aes128", "-passout", "pass:secret",
        "-out", tmp_path / "locked")
    server = start_tls("-o", f"{option}={tmp_path / file}", wait=False)
    assert server.wait() > 0
    assert str(tmp_path / file) in server.log and cause in server.log


# ---- Reloading ----

@pytest.mark.sanitize
@pytest.mark.parametrize("by_signal", [False, True])
def test_a_reload_changes_new_sessions_only(start_tls, authority, stranger, tmp_path, by_signal):
    server = start_tls(identity=authority.server.copy_to(tmp_path))
    with connect(server.address, authority.context()) as old:
        stranger.server.copy_to(tmp_path)
        assert not is_served(server.address, stranger.context())
        if by_signal:
            server.send_signal(signal.SIGHUP)
        else:
            assert old.command("refresh_certs") == "OK"
        wait_until(lambda: is_served(server.address, stranger.context()), "the new one is in use")
        assert old.command("mn") == "MN"


@pytest.mark.sanitize
def test_a_failed_reload_keeps_the_old_files(start_tls, authority, stranger, tmp_path):
    identity = authority.server.copy_to(tmp_path)
    server = start_tls(identity=identity)
    shutil.copy(stranger.server.certificate, identity.certificate)  # its key has yet to arrive
    with connect(server.address, authority.context()) as client:
        assert f"Error loading the key: {identity.key}" in client.command("refresh_certs")
    assert is_served(server.address, authority.context())

    identity.certificate.unlink()
    server.send_signal(signal.SIGHUP)
    server.wait_for_log("No such file")
    assert is_served(server.address, authority.context())


@pytest.mark.sanitize
@pytest.mark.parametrize("position", [1, 2])
@pytest.mark.parametrize("years, fault", [
    ((2001, 2002), "expired on 2002-01-01"), ((2101, 2102), "is not valid until 2101-01-01")])
def test_a_certificate_out_of_date_is_not_reloaded(start_tls, authority, stranger, tmp_path,
                                                   position, years, fault):
    identity = authority.server.copy_to(tmp_path)
    server = start_tls(identity=identity)
    stranger.server.copy_to(tmp_path)
    with open(identity.certificate, "w" if position == 1 else "a") as chain:
        chain.write(redated(stranger.server, tmp_path, *years))
    cause = f"certificate {position} {fault}"

    with connect(server.address, authority.context()) as client:
        assert cause in client.command("refresh_certs")
    server.send_signal(signal.SIGHUP)
    server.wait_for_log(f"keeping the old certificates: .*{cause}")
    assert is_served(server.address, authority.context())
    assert f"warning: {identity.certificate}: {cause}" in start_tls(identity=identity).log


@pytest.mark.sanitize
def test_sighup_says_what_changed(start_tls, authority, stranger, tmp_path):
    trusted = shutil.copy(authority.root, tmp_path)
    server = start_tls("-o", f"ssl_ca_cert={trusted}", identity=authority.server.copy_to(tmp_path))
    for change, line in [
            (lambda: None, "the same certificate chain, valid until .* UTC\n"),
            (lambda: stranger.server.copy_to(tmp_path), "a new certificate chain, .* UTC\n"),
            (lambda: shutil.copy(stranger.root, trusted), "the same .*; new authorities\n")]:
        change()
        server.send_signal(signal.SIGHUP)
        server.wait_for_log(line)


def test_sighup_says_when_there_is_nothing_to_reload(server):
    server.send_signal(signal.SIGHUP)
    server.wait_for_log("nothing to reload")
    assert server.text().command("mn") == "MN"


def test_a_reload_ends_trust_in_a_removed_authority(start_tls, authority, stranger, tmp_path):
    trusted = shutil.copy(authority.root, tmp_path)
    server = start_tls("-o", f"ssl_verify_mode=2,ssl_ca_cert={trusted}")
    context = authority.context(authority.client)
    with connect(server.address, context) as client:
        shutil.copy(stranger.root, trusted)
        assert client.command("refresh_certs") == "OK"
        assert not is_served(server.address, context, client.socket.session)
    assert who_is_served(server.address, authority, stranger) == {"stranger"}


@pytest.mark.sanitize
def test_reloads_race_with_handshakes(start_tls, authority):
    server = start_tls("-t", 4, "-o", "ssl_session_cache")
    context = authority.context()
    with connect(server.address, context) as operator:
        def reload():
            server.send_signal(signal.SIGHUP)
            assert operator.command("refresh_certs") == "OK"

        with repeating(reload):
            assert all(in_parallel(
                lambda _: all(is_served(server.address, context) for _ in range(15)), range(4)))
