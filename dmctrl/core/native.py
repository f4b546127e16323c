"""C that is compiled for this computer on first use, and kept in the cache.

Whatever is compiled also exists in Python, which runs in its place where there is no compiler.
"""

import hashlib
import io
import os
import platform
import re
import runpy
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import _cffi_backend
import numpy as np

from dmctrl.core.errors import log_warnings
from dmctrl.core.files import cache_folder, write_cache

COMPILER_VARIABLE, NO_COMPILER = "DMCTRL_CC", "none"
_PATIENCE_S = 120
_SUFFIX = ".dll" if sys.platform == "win32" else ".so"
_DIRECTIVE = re.compile(r"^#(?!define \w+ \d+\b).*$", re.MULTILINE)  # cffi reads no other

failures: list[str] = []  # why this process runs something in Python that it would have compiled


class Library(NamedTuple):
    """cffi's two handles. Neither can be pickled."""

    ffi: Any
    c: Any


class _NotBuilt(Exception):
    pass


def warning_flags() -> list[str]:
    """The tests add -Werror through DMCTRL_CFLAGS. A newer compiler's new warning must not stop a user."""
    return ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", *os.environ.get("DMCTRL_CFLAGS", "").split()]


def is_wanted() -> bool:
    return os.environ.get(COMPILER_VARIABLE, "").lower() != NO_COMPILER


def load(name: str, files: Mapping[str, str], declarations: str, optimisation: str = "-O3") -> Library | None:
    """`files` has the text of each source and header, by file name. `declarations` are those that Python uses."""
    return _loaded(name, tuple(files.items()), declarations, optimisation) if is_wanted() else None


@cache
def _loaded(name: str, files: tuple[tuple[str, str], ...], declarations: str, optimisation: str) -> Library | None:
    flags = [optimisation, "-ffp-contract=fast", "-fno-math-errno", *_vector_flags()]
    facts = repr(
        (
            files,
            declarations,
            _cffi_backend.__version__,
            flags,
            sys.platform,
            platform.machine(),
            os.environ.get(COMPILER_VARIABLE),
        )
    )
    kept = cache_folder() / "native" / f"{name}-{hashlib.sha256(facts.encode()).hexdigest()[:32]}{_SUFFIX}"
    binding, checksum = kept.with_suffix(".py"), kept.with_suffix(".sum")
    with suppress(OSError):  # to load a damaged library could crash
        if checksum.read_bytes() == hashlib.sha256(kept.read_bytes() + binding.read_bytes()).digest():
            return _opened(kept)
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            built = _build(dict(files), flags, Path(folder))
            _write_binding(declarations, built.with_suffix(".py"))
            write_cache(kept, code := built.read_bytes())
            write_cache(binding, text := built.with_suffix(".py").read_bytes())
            write_cache(checksum, hashlib.sha256(code + text).digest())
            return _opened(built)
    except (_NotBuilt, OSError) as error:
        if not failures:
            log_warnings(
                f"{error}, so the numerical kernels run in Python, many times more slowly. Install a C compiler, or "
                "get one with: pip install ziglang"
            )
        failures.append(str(error))
        return None


def _write_binding(declarations: str, path: Path) -> None:
    """To parse them takes a tenth of a second, and to run this module almost none."""
    import cffi

    ffi = cffi.FFI()
    ffi.cdef(_DIRECTIVE.sub("", declarations))
    ffi.set_source("binding", None)
    with redirect_stdout(io.StringIO()):  # it says what it writes
        ffi.emit_python_code(str(path))


def _opened(library: Path) -> Library:
    ffi = runpy.run_path(str(library.with_suffix(".py")))["ffi"]
    return Library(ffi, ffi.dlopen(str(library)))


def _vector_flags() -> list[str]:
    """By name, and not -march=native, so that computers which share a home folder each get their own."""
    extensions = np.show_config(mode="dicts").get("SIMD Extensions", {})
    available = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    return ["-mavx2", "-mfma"] if "X86_V3" in available or {"AVX2", "FMA3"} <= available else []


def _compilers() -> Iterator[list[str]]:
    if chosen := os.environ.get(COMPILER_VARIABLE, "").strip():
        try:
            words = shlex.split(chosen, posix=sys.platform != "win32")
        except ValueError:
            raise _NotBuilt(f"{COMPILER_VARIABLE} has a quote that is not closed") from None
        yield words
        return
    yield ["cc"]
    if find_spec("ziglang"):
        yield [sys.executable, "-m", "ziglang", "cc"]


def _build(files: Mapping[str, str], flags: list[str], folder: Path) -> Path:
    for name, text in files.items():
        (folder / name).write_text(text, encoding="ascii")
    built, cause = folder / f"library{_SUFFIX}", "there is no C compiler"
    sources = [name for name in files if name.endswith(".c")]
    for compiler in _compilers():
        command = [*compiler, *warning_flags(), *flags, "-shared", "-fPIC", *sources, "-lm", "-o", built.name]
        try:
            process = subprocess.run(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=_PATIENCE_S,
            )
        except OSError:
            continue
        except subprocess.TimeoutExpired:
            raise _NotBuilt(f"{compiler[0]} took more than {_PATIENCE_S} s") from None
        if process.returncode == 0:
            return built
        lines = process.stderr.strip().splitlines() or ["it gave no reason"]
        cause = f"{shlex.join(compiler)} failed ({next((line for line in lines if 'error' in line), lines[-1])})"
    raise _NotBuilt(cause)
