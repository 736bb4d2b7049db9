"""Finds the C++ compiler and builds shared libraries with it."""

import ctypes
import errno
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
from pathlib import Path

from hpcsuite.backend import machine
from hpcsuite.backend.binary_cache import load_or_build
from hpcsuite.backend.program import Program
from hpcsuite.errors import HpcsuiteError

_NATIVE = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
_FLAGS = ["-std=c++17", "-O3", _NATIVE, "-ffp-contract=fast", "-fno-math-errno", "-fno-exceptions", "-shared", "-fPIC"]


def find_compiler() -> list[str]:
    if chosen := shlex.split(os.environ.get("CXX", "")):
        if program := shutil.which(chosen[0]):
            return [program, *chosen[1:]]
        raise HpcsuiteError(f"CXX names the compiler {chosen[0]}, which was not found")
    for name in ("g++", "clang++", "c++"):
        if program := shutil.which(name):
            return [program]
    if (zig := importlib.util.find_spec("ziglang")) and zig.origin:
        # As a C compiler it takes C++ too, and does not first build a C++ library that kernels never use.
        return [str(Path(zig.origin).with_name("zig")), "cc"]
    raise HpcsuiteError(
        "the CPU back end needs a C++ compiler: install g++, set CXX, or run: pip install 'hpcsuite[compiler]'"
    )


def load_library(program: Program) -> ctypes.CDLL:
    command = [*find_compiler(), *_FLAGS, "-pthread", *shlex.split(os.environ.get("HPCSUITE_CXXFLAGS", ""))]
    source = program.source()
    compiler = Path(command[0]).stat()

    def build(library: Path) -> None:
        text = library.with_suffix(".cpp")
        text.write_text(source, encoding="utf-8")
        # Zig would otherwise insist on a home that can be written.
        environment = {"ZIG_GLOBAL_CACHE_DIR": str(library.parents[2] / "zig"), **os.environ, "LC_ALL": "C"}
        done = subprocess.run(
            [*command, str(text), "-o", str(library)], capture_output=True, text=True, errors="replace", env=environment
        )
        for code in (errno.ENOSPC, errno.EDQUOT):
            if os.strerror(code) in done.stderr:
                raise OSError(code, os.strerror(code))
        if done.returncode != 0:
            raise HpcsuiteError(f"{command[0]} cannot compile {program.path.name}:\n{done.stderr[:4000].strip()}")

    def load(library: Path) -> ctypes.CDLL:
        try:
            return ctypes.CDLL(str(library))
        except OSError as error:
            raise HpcsuiteError(f"{error}. Set HPCSUITE_CACHE to a folder from which programs may run") from None

    identity = f"{compiler.st_size} {compiler.st_mtime_ns} {platform.libc_ver()}"
    return load_or_build([source, *command, identity, *machine.processor()], ".so", build, load)
