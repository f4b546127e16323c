"""Compiling on first use: the cache, the choice of compiler, and life without one."""

import json
import os
import sys
from pathlib import Path

import pytest

from dmctrl.core import native
from helpers import cli

SOURCE = {"twice.c": "double twice(double x);\ndouble twice(double x) { return 2 * x; }\n"}


@pytest.fixture
def load(monkeypatch, tmp_path):
    """As a new process would."""
    monkeypatch.setenv("DMCTRL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(native, "failures", [])
    return lambda files=SOURCE: native._loaded.__wrapped__("test", tuple(files.items()), "double twice(double);", "-O1")


def test_a_library_is_compiled_once_and_again_when_its_source_changes(load, monkeypatch):
    assert load().c.twice(1.5) == 3
    assert load({"twice.c": SOURCE["twice.c"].replace("2 *", "3 *")}).c.twice(1) == 3
    monkeypatch.setenv("PATH", "")
    assert load().c.twice(2) == 4


@pytest.mark.parametrize("damage", [lambda code: code[: len(code) // 2], lambda code: b"", lambda code: code[::-1]])
def test_a_damaged_library_is_compiled_again(load, damage):
    load()
    (kept,) = Path("cache/native").glob("*.so")
    kept.write_bytes(damage(kept.read_bytes()))
    assert load().c.twice(2) == 4


def test_a_cache_that_cannot_be_written_costs_only_time(load):
    Path("cache").write_text("a file in its place")
    assert load().c.twice(2) == 4


def test_the_ziglang_package_stands_in_for_a_system_compiler(load, monkeypatch, tmp_path):
    """The real one is 400 MB. This one passes its words, after `cc`, on to the system's."""
    script = f"import os, sys\nos.environ['PATH'] = {os.environ['PATH']!r}\nos.execvp(sys.argv[1], sys.argv[1:])"
    Path("ziglang.py").write_text(script)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", "")
    assert load().c.twice(2) == 4


def test_a_compiler_that_fails_is_named_once(load, monkeypatch, caplog):
    monkeypatch.setenv(native.COMPILER_VARIABLE, f"{sys.executable} -c \"raise SystemExit('error: no licence')\"")
    assert load() is load() is None
    (record,) = caplog.records
    assert "failed (error: no licence), so the numerical kernels run in Python" in record.message


def test_a_mistyped_compiler_is_named(load, monkeypatch, caplog):
    monkeypatch.setenv(native.COMPILER_VARIABLE, '"gcc')
    assert load() is None
    assert "DMCTRL_CC has a quote that is not closed" in caplog.text


def test_a_run_needs_no_compiler(tmp_path):
    words = "run", "modal_panel", "--lockstep", "--duration", 1, "--json"
    bare = cli(*words, env=os.environ | {"PATH": "", "DMCTRL_CACHE": str(tmp_path), native.COMPILER_VARIABLE: "cc"})
    assert bare.stderr.count("there is no C compiler") == 1
    assert json.loads(bare.stdout)["energy_ratio"] == pytest.approx(json.loads(cli(*words).stdout)["energy_ratio"])
