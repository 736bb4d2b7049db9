"""The tile and launch sizes that a program may take, and those that were found fastest on a kind of device."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from hpcsuite.backend import machine
from hpcsuite.backend.binary_cache import preferred_folder
from hpcsuite.backend.program import INCLUDE_FOLDER, Program
from hpcsuite.errors import InputError

FORMAT_VERSION = 2
_MACROS_OF_FORMAT_1 = {
    "GPU_SHARERS": "GPU_WARP_SIZE",
    "LEAST_MEAN": "MIN_MEAN",
    "LONGEST_NAME": "MAX_NAME",
    "LONGEST_READ": "MAX_READ",
    "MOST_LEVEL": "MAX_LEVEL",
    "MOST_POINTS": "MAX_POINTS",
}
_CHANGED_LABELS = {
    "choice.cu ANCHORS=8 GPU_WARP_SIZE=32": "choice.cu",
    "link.cu ISOTOPE_REACH=0.5 PARENT_REACH=3.0": "link.cu MAX_BANDS=4 PARENT_REACH=3.0",
    **{f"costs.cu REAL={real}": f"costs.cu BLOCK_THREADS=512 REAL={real}" for real in ("float", "double")},
    "tables.cu": "tables.cu GROUP_SHIFT=40",
    **{
        f"{file} PADDING=128 RUN_BLOCK=64": f"{file} FINGERPRINT_BLOCK=64 PADDING=128 SQUARES=40"
        for file in ("order.cu", "report.cu", "texts.cu")
    },
    **{
        f"find.cu CPU_BATCH=32 PADDING=128 RUN_BLOCK=64 SEARCH={old}": (
            f"find.cu CPU_BATCH=32 FINGERPRINT_BLOCK=64 MAX_SHORT_SEED=128 PADDING=128 SEARCH={new} SQUARES=40"
        )
        for old, new in (
            ("all_matches SEEDED=1", "all_matches"),
            ("longest_matches SEEDED=1", "longest_matches"),
            ("border_matches SEEDED=0", "at_reference_end"),
        )
    },
}
BLOCK_THREADS = 128
"""The threads of a GPU block. Tuning may choose fewer but never more, since the launch bounds are for this many."""

_FEWER_THREADS = (32, 64)
_RESIDENT_BLOCKS = (2, 3, 4, 6, 8, 12)
_DEPENDS_ON_BLOCK_SIZE = re.compile(r"threadIdx|blockIdx|blockDim|gridDim|__shared__|__syncthreads")

Sizes = Mapping[str, int]
"""A value for each tunable macro."""


def choices(program: Program, on_gpu: bool) -> dict[str, tuple[int, ...]]:
    """The values that each macro may take, with the same results but for rounding."""
    launch: dict[str, tuple[int, ...]] = {}
    if on_gpu:
        launch["RESIDENT_BLOCKS"] = _RESIDENT_BLOCKS
        portability = (INCLUDE_FOLDER / "portable.h").read_text(encoding="utf-8")
        if not _DEPENDS_ON_BLOCK_SIZE.search(program.source().replace(portability, "")):
            launch["BLOCK_THREADS"] = _FEWER_THREADS
    return dict(program.tiles) | launch


def label(program: Program) -> str:
    """The key of a program's stored sizes. So renaming a kernel file or a macro needs a step in `_migrated`."""
    return " ".join([program.path.name, *(f"{name}={value}" for name, value in program.defines)])


def _migrated(old_label: str) -> str:
    """Format 1 included a kernel's folder, and had other names for some macros."""
    path, *defines = old_label.split(" ")
    pairs = (define.partition("=") for define in defines)
    renamed = sorted((_MACROS_OF_FORMAT_1.get(name, name), value) for name, _, value in pairs)
    file = "index_tables.cu" if path.endswith("index/kernels/tables.cu") else Path(path).name
    new_label = " ".join([file, *(f"{name}={value}" for name, value in renamed)])
    return _CHANGED_LABELS.get(new_label, new_label)


def tuning_file(architecture: int | None) -> Path:
    """The file of tuned sizes for a GPU architecture, or for this host's processor if that is None."""
    device = f"sm_{architecture}" if architecture else re.sub(r"\W+", "-", machine.processor()[0]).strip("-")
    return preferred_folder() / f"tuning-{device}.json"


@dataclass(frozen=True)
class Tuning:
    on_gpu: bool = False
    sizes: Mapping[str, Sizes] = field(default_factory=dict)
    """The sizes that differ from the defaults, by the label of their program."""

    @classmethod
    def stored(cls, architecture: int | None) -> "Tuning":
        path = tuning_file(architecture)
        try:
            content = json.loads(path.read_bytes())
            if content["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path}: a newer hpcsuite wrote these sizes; upgrade, or remove the file")
            sizes = {name: {macro: int(row[macro]) for macro in row} for name, row in content["sizes"].items()}
            if content["format_version"] == 1:
                sizes = {_migrated(name): row for name, row in sizes.items()}
        except OSError:  # as for the rest of the cache, a run does without
            sizes = {}
        except (ValueError, KeyError, TypeError, AttributeError, IndexError, OverflowError, RecursionError):
            raise InputError(f"{path}: these tuned sizes are damaged; remove the file") from None
        return cls(architecture is not None, sizes)

    def to_bytes(self) -> bytes:
        return json.dumps({"format_version": FORMAT_VERSION, "sizes": self.sizes}, indent=2).encode() + b"\n"

    def applied(self, program: Program) -> Program:
        """The program with its tuned sizes. They are then fixed, and no later tuning changes them."""
        if self.sizes and (sizes := self.sizes.get(label(program))):
            allowed = choices(program, self.on_gpu)  # another version may have stored others
            program = program.define(**{macro: size for macro, size in sizes.items() if size in allowed.get(macro, ())})
        return replace(program, tiles=())
