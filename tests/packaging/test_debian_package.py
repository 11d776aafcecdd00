"""The Debian package, built afresh. The container image is this package, installed."""

import re

import pytest

from harness.programs import run
from harness.server import ROOT

BUILD_SECONDS = 600


@pytest.fixture(scope="module")
def package(module_launcher):
    directory = module_launcher.directory()
    run(ROOT / "packaging" / "build-deb", directory, timeout=BUILD_SECONDS)
    [package] = directory.glob("ringcache_*.deb")
    return package


@pytest.fixture(scope="module")
def manual(package):
    run("dpkg-deb", "--extract", package, package.parent / "root")
    return package.parent / "root/usr/share/doc/ringcache"


def test_lintian_finds_no_error(package):
    run("lintian", "--fail-on=error", package, timeout=BUILD_SECONDS)


def test_kill_and_pkill_come_with_it(package):
    assert "procps" in run("dpkg-deb", "--field", package, "Depends").strip().split(", ")


def test_every_page_is_installed_and_its_links_lead_somewhere(manual):
    for source in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        page = manual / source.relative_to(ROOT)
        targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
        assert [target for target in targets if not (page.parent / target).exists()] == [], source


def test_the_notices_are_in_the_one_document_that_a_slim_image_keeps(manual):
    notices = (manual / "copyright").read_text()
    for library in "jemalloc", "xxHash", "liburing", "libxdp", "libbpf":
        assert library in notices
