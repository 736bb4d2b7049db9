"""A kernel file with its compile-time settings, and the signatures that it declares."""

import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

INCLUDE_FOLDER = Path(__file__).parent / "include"

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_KERNEL = re.compile(r"^KERNEL\((\w+),([^)]*)\)", re.MULTILINE)
_PARAMETER = re.compile(r"(?:const )?(\S+?)(\*?)(?: __restrict__)? (\w+)")
_DTYPES = {
    "u8": "uint8",
    "u16": "uint16",
    "i32": "int32",
    "u32": "uint32",
    "i64": "int64",
    "u64": "uint64",
    "float": "float32",
    "double": "float64",
    "Complex<float>": "complex64",
    "Complex<double>": "complex128",
}


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: np.dtype[np.generic]
    is_array: bool


@dataclass(frozen=True)
class Program:
    """A kernel file with its macros. `tiles` holds the values that tuning may choose for some of them."""

    path: Path
    defines: tuple[tuple[str, str], ...] = ()
    tiles: tuple[tuple[str, tuple[int, ...]], ...] = ()

    def define(self, **values: str | int) -> "Program":
        """The same file with macros set. A parameter's type may be a macro; `real` stands for REAL."""
        merged = dict(self.defines) | {name: str(value) for name, value in values.items()}
        return replace(self, defines=tuple(sorted(merged.items())))

    def tunable(self, **choices: tuple[int, ...]) -> "Program":
        """Sets macros to their first choices, which tuning may change. A launch asks the module for their values."""
        return replace(self.define(**{name: sizes[0] for name, sizes in choices.items()}), tiles=tuple(choices.items()))

    def source(self) -> str:
        """The whole text with its headers included, so that it can also serve as the cache key."""
        return "".join(f"#define {name} {value}\n" for name, value in self.defines) + _flattened(self.path)

    def signatures(self) -> dict[str, list[Parameter]]:
        kernels = _KERNEL.findall(_flattened(self.path))
        return {name: [self._parameter(text) for text in parameters.split(",")] for name, parameters in kernels}

    def _parameter(self, text: str) -> Parameter:
        match = _PARAMETER.fullmatch(" ".join(text.split()))
        if match is None:
            raise ValueError(f"{self.path.name}: cannot read the parameter {text!r}")
        macros = dict(self.defines)
        type_name = re.sub(r"\w+", lambda word: macros.get(word[0], word[0]), match[1].replace("real", "REAL"))
        return Parameter(match[3], np.dtype(_DTYPES[type_name]), bool(match[2]))


@cache
def _flattened(path: Path) -> str:
    seen: set[Path] = set()

    def text_of(file: Path) -> str:
        if file in seen:
            return ""
        seen.add(file)
        return _INCLUDE.sub(lambda match: text_of(_header(file.parent, match[1])), _text(file))

    return text_of(path.resolve())


# Programs share most of their headers, and a cluster's file system is slow to answer.
@cache
def _header(folder: Path, name: str) -> Path:
    beside = folder / name
    return (beside if beside.exists() else INCLUDE_FOLDER / name).resolve()


@cache
def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8")
