"""Compiles a program for a GPU architecture. That needs NVRTC, but no GPU or driver."""

from pathlib import Path

from cupy.cuda import nvrtc

from hpcsuite.backend.binary_cache import load_or_build
from hpcsuite.backend.program import Program
from hpcsuite.errors import HpcsuiteError

OPTIONS = ("--std=c++17", "--ftz=true")


def version() -> str:
    return ".".join(map(str, nvrtc.getVersion()))


def architectures() -> tuple[int, ...]:
    return tuple(nvrtc.getSupportedArchs())


def cached_cubin(program: Program, architecture: int) -> Path:
    def build(cubin: Path) -> None:
        cubin.write_bytes(compile_cubin(program, architecture))

    return load_or_build([program.source(), *OPTIONS, version(), str(architecture)], ".cubin", build, Path)


def compile_cubin(program: Program, architecture: int) -> bytes:
    handle = nvrtc.createProgram(program.source(), program.path.name, [], [])
    try:
        nvrtc.compileProgram(handle, [*OPTIONS, f"--gpu-architecture=sm_{architecture}"])
        return bytes(nvrtc.getCUBIN(handle)) + b"\0"  # CuPy drops the last byte, as if it ended a string
    except nvrtc.NVRTCError:
        log = nvrtc.getProgramLog(handle)[:4000].strip()
        raise HpcsuiteError(
            f"NVRTC {version()} cannot compile {program.path.name} for sm_{architecture}:\n{log}"
        ) from None
    finally:
        nvrtc.destroyProgram(handle)
