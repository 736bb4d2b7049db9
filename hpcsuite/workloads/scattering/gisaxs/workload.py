"""The entry to the gisaxs workload. It expands a job's shorthands, and chooses between a simulation and a fit."""

import glob
import os
import re
from itertools import islice
from pathlib import Path
from typing import Any

from hpcsuite.framework.workload import Workload
from hpcsuite.job import InputArray, Job
from hpcsuite.job.decoder import decode
from hpcsuite.job.nodes import ListNode, MapNode, Node, Scalar, is_null
from hpcsuite.job.schema import JobForm, wanted_by
from hpcsuite.workloads.scattering.gisaxs.fit.settings import MAX_IMAGES, DataFile, FitSettings
from hpcsuite.workloads.scattering.gisaxs.instrument.calibration import (
    CalibratedFlat,
    expand_poni,
    given_key,
    sized_by_data,
    with_value,
)
from hpcsuite.workloads.scattering.gisaxs.instrument.detectors import Flat
from hpcsuite.workloads.scattering.gisaxs.settings import Settings

JOB_FORM = JobForm(Settings, {Settings: FitSettings, Flat: CalibratedFlat})


def create(job: Job) -> Workload[Any, Any]:
    job = expand_shorthands(job.without_null("fit"))
    if job.section("fit") is None:
        from hpcsuite.workloads.scattering.gisaxs.simulation import GisaxsSimulation

        return GisaxsSimulation(job)
    from hpcsuite.workloads.scattering.gisaxs.fit.workload import GisaxsFit

    return GisaxsFit(job)


def expand_shorthands(job: Job) -> Job:
    """Replaces patterns of files, and a .poni file, by ordinary keys. Measured images give the detector's size."""
    job = _expand_patterns(_expand_patterns(job, "data"), "curves")
    job = expand_poni(job, bool(given_key(job, "fit", "flip", bool)), _shape_of_data)
    return sized_by_data(job, _shape_of_data) if _data_items(job) else job


def _expand_patterns(job: Job, key: str) -> Job:
    fit = job.section("fit")
    if fit is None or key not in fit.values:
        return job
    data = fit.values[key]
    items: list[Node] = []
    for item in _items(data):
        items += _matching_items(item, key)
        if len(items) > MAX_IMAGES:
            raise item.origin.error(f"has more than {MAX_IMAGES:,} files, which is the limit", f"fit.{key}")
    if items == _items(data):
        return job
    return job.with_section("fit", with_value(fit, key, ListNode(data.origin, items)))


def _matching_items(item: Node, key: str) -> list[Node]:
    name = item.values.get("file") if isinstance(item, MapNode) else item
    if not isinstance(name, Scalar) or not re.search(r"[*?[]", name.text) or "\0" in name.text:
        return [item]
    folder = name.origin.folder
    pattern = os.path.expanduser(name.text)  # noqa: PTH111 (Path's raises for ~nobody)
    if os.path.lexists(folder / pattern):
        return [item]
    found = (folder / match for match in glob.iglob(pattern, root_dir=folder))  # noqa: PTH207 (Path's takes dot files)
    paths = sorted(map(str, islice(filter(Path.is_file, found), MAX_IMAGES + 1)), key=_natural_order)
    if not paths:
        raise name.origin.error(f"has a pattern that matches no file: {folder / pattern}", f"fit.{key}")
    names = [Scalar(name.origin, path, is_quoted=True) for path in paths]
    return [with_value(item, "file", name) if isinstance(item, MapNode) else name for name in names]


def _natural_order(path: str) -> tuple[list[int | str], str]:
    parts = re.split("([0-9]+)", path.casefold())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], path


def _data_items(job: Job) -> list[Node]:
    fit = job.section("fit")
    items = _items(fit.values["data"]) if fit is not None and "data" in fit.values else []
    return [item for item in items if not is_null(item)]


def _shape_of_data(job: Job) -> tuple[int, int]:
    items = _data_items(job)
    if not items:
        raise job.error("detector.poni", "does not tell the detector's size; give rows and columns")
    from hpcsuite.io.arrays import open_images

    first = decode(items[0], wanted_by(InputArray | DataFile), "fit.data[0]")
    with open_images(first.file, first.dataset) if isinstance(first, DataFile) else open_images(first) as file:
        return file.shape[-2], file.shape[-1]


def _items(node: Node) -> list[Node]:
    return node.items if isinstance(node, ListNode) else [node]
