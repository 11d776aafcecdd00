"""Certificates made for one run of the tests, and TLS clients that trust them."""

import contextlib
import shutil
import ssl
from pathlib import Path
from typing import NamedTuple

from harness.connection import open_socket
from harness.process import LOOPBACK
from harness.programs import run
from harness.text import TextClient

VERSIONS = [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]
OLD_VERSIONS = [ssl.TLSVersion.TLSv1, ssl.TLSVersion.TLSv1_1]


class Identity(NamedTuple):
    certificate: Path
    key: Path

    def server_options(self):
        return "-Z", "-o", f"ssl_chain_cert={self.certificate},ssl_key={self.key}"

    def copy_to(self, directory):
        return Identity(*(Path(shutil.copy(path, directory)) for path in self))


def _issue(directory, name, *arguments):
    identity = Identity(directory / f"{name}.crt", directory / f"{name}.key")
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc",
        "-subj", f"/O={directory.name}/CN={name}", "-days", 2, "-out", identity.certificate,
        "-keyout", identity.key, *arguments)
    return identity


def redated(identity, directory, start, end):
    """A self-signed certificate for the same key, valid between these years."""
    (directory / "index").write_text("")
    (directory / "ca.conf").write_text(
        "[ca]\ndefault_ca=own\n[own]\ndatabase=index\nnew_certs_dir=.\nrand_serial=yes\n"
        "default_md=sha256\npolicy=any\n[any]\ncommonName=supplied\n")
    run("openssl", "req", "-new", "-key", identity.key, "-subj", "/CN=redated", "-out", "request",
        cwd=directory)
    return run("openssl", "ca", "-config", "ca.conf", "-batch", "-selfsign", "-notext", "-in",
               "request", "-keyfile", identity.key, "-startdate", f"{start}0101000000Z",
               "-enddate", f"{end}0101000000Z", cwd=directory)


class Authority:
    """A root, with a server and two clients that it vouches for."""

    def __init__(self, directory):
        self.root, key = _issue(directory, "root")
        leaf = ("-CA", self.root, "-CAkey", key, "-addext", "basicConstraints=CA:FALSE")
        self.server = _issue(directory, "server", *leaf, "-addext", f"subjectAltName=IP:{LOOPBACK}")
        self.client = _issue(directory, "client", *leaf)
        self.weak_client = _issue(directory, "weak", *leaf, "-sha1")

    def context(self, identity=None, version=None):
        """For clients that accept only this authority's server, and show it `identity`."""
        context = ssl.create_default_context(cafile=self.root)
        if version and version < ssl.TLSVersion.TLSv1_2:
            context.set_ciphers("DEFAULT:@SECLEVEL=0")
        if identity:
            context.load_cert_chain(*identity)
        if version:
            context.minimum_version = context.maximum_version = version
        return context


def connect(address, context, session=None):
    return TextClient(context.wrap_socket(open_socket(address), server_hostname=LOOPBACK,
                                          session=session))


def client_hello(context):
    """The first bytes of a handshake."""
    sent = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname=LOOPBACK).do_handshake()
    return sent.read()


def is_served(address, context, session=None):
    """Under TLS 1.3 a client learns that it was refused only when it reads."""
    try:
        with connect(address, context, session) as client:
            return client.command("mn") == "MN"
    except (ssl.SSLError, ConnectionError, EOFError):
        return False
