"""The manual's links, anchors and source paths lead somewhere, and the README lists every page."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DOCS = sorted(ROOT.glob("docs/*.md"))
every_page = pytest.mark.parametrize("page", [*sorted(ROOT.glob("*.md")), *DOCS],
                                     ids=lambda page: page.name)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub derives them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each local link's file, and its anchor or an empty string."""
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / name).resolve() if name else page, anchor


@every_page
def test_links_lead_to_a_file_and_a_heading(page):
    assert [(target, anchor) for target, anchor in links(page)
            if not target.exists() or anchor and anchor not in anchors(target)] == []


@every_page
def test_source_paths_exist(page):
    paths = re.findall(r"`((?:\.ci|bench|core|packaging|proto|server|tests)/[\w./-]*)`",
                       prose(page))
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readme_links_to_every_page():
    assert set(DOCS) <= {target for target, _ in links(ROOT / "README.md")}
