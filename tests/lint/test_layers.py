"""The check of layers, .ci/layers.py, finds each kind of fault in a small tree."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).resolve().parents[2] / ".ci" / "layers.py"
TABLE = "docs/architecture.md"
ROWS = ["core", "core/index", "proto", "server/base", "server/app", "bench"]
FILES = {
    "core/cache.h": "#include <stdint.h>",
    "core/index/index.h": '#include "core/cache.h"',
    "proto/request.h": "",
    "server/base/list.h": '#include "core/cache.h"',
    "server/app/app.h": '#include "server/base/list.h"\n#include "proto/request.h"',
    "server/app/main.c": '#include "server/app/app.h"\n#include "generated.inc"',
    "server/meson.build": "",
    "bench/load/clock.h": '#include "server/app/app.h"',
}


@pytest.fixture
def faults(tmp_path):
    def check(files=None, rows=ROWS):
        table = "".join(f"| `{row}/` | Its job, unlike that of `core/` |\n" for row in rows)
        other_table = "| Wait | `server/app/` |\n| `server/app/main.c` | Starts |\n"
        for name, text in {**FILES, **(files or {}), TABLE: table + other_table}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        result = subprocess.run([sys.executable, CHECK, tmp_path], capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (1 if result.stdout else 0, "")
        return result.stdout.splitlines()
    return check


def test_folders_in_a_line_pass(faults):
    assert faults() == []


@pytest.mark.parametrize("folder", ["server", "server/app/stats", "core/logs", "proto/text"])
def test_a_folder_needs_a_row_of_its_own(faults, folder):
    assert faults({f"{folder}/new.c": ""}) == [f"{TABLE}: {folder}/ has no row"]


@pytest.mark.parametrize("folder", ["server/gone", "server"])
def test_a_row_needs_a_folder_with_c_files(faults, folder):
    assert faults(rows=[*ROWS, folder]) == [f"{TABLE}: {folder}/ is not a folder with C files"]


def test_a_folder_has_one_place(faults):
    assert faults(rows=[*ROWS, "proto"]) == [f"{TABLE}: proto/ has a second row"]


@pytest.mark.parametrize("line", [
    '#include "server/app/app.h"', "#  include <server/app/app.h>", '#include "../app/app.h"'])
def test_a_later_folder_may_not_be_included(faults, line):
    assert faults({"server/base/list.c": f"\n{line}"}) == [
        f"server/base/list.c:2: server/app/app.h comes after server/base/ in {TABLE}"]


def test_a_public_header_may_not_pass_on_a_private_one(faults):
    assert faults({"core/stats.h": '#include "core/index/index.h"'}) == [
        f"core/stats.h:1: core/index/index.h comes after core/ in {TABLE}"]


@pytest.mark.parametrize("source", ["server/app/peek.c", "proto/peek.c"])
def test_only_core_includes_its_sub_folders(faults, source):
    assert faults({source: '#include "core/index/index.h"'}) == [
        f"{source}:1: core/index/index.h is private to core/"]


def test_no_route_leads_through_another_tree(faults):
    assert faults({"server/base/list.c": '#include "bench/load/clock.h"'}) == [
        "server/base/list.c:1: bench/load/clock.h is outside the layers"]
