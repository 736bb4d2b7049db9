"""hpcsuite plot"""

import io
from argparse import Namespace
from pathlib import Path

from matplotlib.figure import Figure

from hpcsuite.errors import InputError
from hpcsuite.result.reader import open_result
from hpcsuite.workloads.registry import WORKLOADS, workload_class

_FORMATS = ("png", "pdf", "svg")


def execute(arguments: Namespace) -> None:
    figure = Figure(figsize=(7.5, 6), dpi=150, layout="constrained")
    with open_result(arguments.result) as file:
        name = file.attrs["workload"]
        if name not in WORKLOADS:
            raise InputError(f"{arguments.result}: this hpcsuite has no workload {name}; upgrade it")
        output: Path = arguments.output or arguments.result.with_suffix(".png")
        kind = output.suffix.lower().removeprefix(".")
        if kind not in _FORMATS or output.resolve() == arguments.result.resolve():
            raise InputError(f"{output}: a picture needs a name of its own, ending in .png, .pdf or .svg")
        try:
            workload_class(name).plot(file[name], figure)
        except (KeyError, OSError) as error:
            raise InputError(f"{arguments.result}: the result is damaged: {error}") from None
    picture = io.BytesIO()
    figure.savefig(picture, format=kind)
    try:
        output.write_bytes(picture.getvalue())
    except OSError as error:
        raise InputError(f"{output}: cannot be written: {error.strerror}") from None
    print(f"wrote {output}")
