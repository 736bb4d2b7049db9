"""The stage "writing" calibrates the linked peaks, and copies them into the result's tables. A unit is a block."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from hpcsuite.framework.stage import Context, Stage, tile_bytes
from hpcsuite.framework.tables import Column, Columns, TableWriter
from hpcsuite.result.contents import Metadata
from hpcsuite.workloads.ims.cross_sections import Ccs, CcsCalibration, cross_sections, law_for
from hpcsuite.workloads.ims.isotopes.adducts import ADDUCTS, is_grouped, molecules_of
from hpcsuite.workloads.ims.peaks import FEATURES, LINKED_ROWS, PEAKS_3D, PEAKS_4D, LinkedBlock
from hpcsuite.workloads.ims.settings import Settings
from hpcsuite.workloads.ims.stages.lock_mass import LockFactors
from hpcsuite.workloads.ims.stages.one_run import LinkedRun
from hpcsuite.workloads.ims.stages.write_spectra import add_spectra

_UNITS = {"time": "s", "mz": "Th", "mass": "Da", "ccs": "angstrom^2"}
_UNITS |= dict.fromkeys(["intensity", "area"], "counts") | dict.fromkeys(["integral", "abundance"], "counts s")
_WIDER_TYPES = dict.fromkeys(["parent", "envelope", "feature", "peak", "group"], "int64")  # than in a block
_WIDER_TYPES |= {"charge": "int32"}
_TILE_BYTES_PER_ROW = 32  # a value has at most 8 bytes, and the other columns of its row are held with it


def write_stages(settings: Settings, runs: Sequence[LinkedRun]) -> Generator[Stage, None, Metadata]:
    """Writes the tables, one run after another, and returns their metadata."""
    ccs = settings.ccs or Ccs()
    drift_units = sorted({stream.channel.drift_unit for each in runs for stream in each.run.streams if stream.drift})
    laws = {unit: law_for(ccs, unit) for unit in drift_units}
    units = _UNITS | {"drift": " or ".join(drift_units)}
    has_ccs = {PEAKS_3D: False, PEAKS_4D: any(laws.values()), FEATURES: True}
    schemas = {table: _schema(table, units, has_ccs[table]) for table in LINKED_ROWS}

    def read(
        table: str, block: LinkedBlock, lock: LockFactors | None, first_rows: dict[str, int], context: Context
    ) -> Iterator[Columns]:
        rows = range(block.rows(table))
        step = tile_bytes(context.budget) // _TILE_BYTES_PER_ROW
        for start in rows[::step]:
            columns = block.read(context, table, rows[start : start + step])
            charge = columns["charge"] = columns["charge"].astype(np.int32)
            columns["stream"] = np.full(len(charge), block.stream, np.int32)
            columns |= _in_rows_of_result(table, columns, first_rows, bool(block.channel.drift_unit))
            if lock:
                factors = np.interp(columns["time"], lock.times, lock.values)
                if table == FEATURES:
                    shifts = columns["mz"] * (factors - 1) * charge / molecules_of(columns["adduct"])
                    columns["mass"] = columns["mass"] + shifts
                for name in (name for name, column in schemas[table].items() if column.units == _UNITS["mz"]):
                    columns[name] = (columns[name] * factors).astype(columns[name].dtype)
            if "ccs" in schemas[table]:
                law = laws.get(block.channel.drift_unit)
                columns["ccs"] = cross_sections(law, columns["mz"], charge, columns["drift"])
            yield columns

    writer = TableWriter()
    tables = {table: writer.add_table(f"ims/{table}", schema) for table, schema in schemas.items()}
    first_stream = 0
    for each in runs:
        for block in (replace(block, stream=first_stream + block.stream) for block in each.blocks):
            first_rows = {table: tables[table].rows for table in tables}
            hooks = {table: partial(read, table, block, each.lock, first_rows) for table in tables}
            parts = [tables[table].add_rows(block.rows(table), hooks[table]) for table in tables]
            writer.add_unit(sum(map(block.rows, tables)), *parts)
        first_stream += len(each.parameters)
    spectra_metadata, spectra_facts = add_spectra(writer, runs)

    # Report the calibrations, to the user and in the result.
    metadata = writer.metadata() | spectra_metadata
    facts = {"peaks": f"{tables[PEAKS_3D].rows:,} in 3D and {tables[PEAKS_4D].rows:,} in 4D"}
    facts["features"] = f"{tables[FEATURES].rows:,}"
    metadata.datasets["ims/adducts/name"] = np.array([adduct.name for adduct in ADDUCTS], object)
    metadata.attributes["ims/adducts/name"] = {"units": ""}
    warnings = []
    if locks := {number: each.lock for number, each in enumerate(runs) if each.lock}:
        metadata |= _lock_metadata(locks)
        ppm = (metadata.datasets["ims/lock_mass/factor"] - 1) * 1e6
        facts["lock mass"] = f"m/z corrected by {ppm.min():+.1f} to {ppm.max():+.1f} ppm"
        intervals = sum(lock.intervals for lock in locks.values())
        if missed := intervals - len(ppm):
            warnings.append(f"the lock ion is missing from {missed} of {intervals} intervals")
    if isinstance(fit := laws.get("ms"), CcsCalibration):
        facts["ccs"] = f"the calibrants fit with r^2 = {fit.r_squared:.6f}"
        line = {"slope": fit.slope, "intercept": fit.intercept, "r_squared": fit.r_squared}
        for table in (PEAKS_4D, FEATURES):
            metadata.attributes[f"ims/{table}/ccs"].update(line)
    elif ccs.calibrants:
        warnings.append("ccs.calibrants are not used, since the run has no drift times")
    yield replace(writer.stage(), facts=facts | spectra_facts, warnings=warnings)
    return metadata


def _in_rows_of_result(table: str, columns: Columns, first_rows: dict[str, int], has_drift: bool) -> Columns:
    """Returns the columns that name rows, counted from the start of the result's tables, with -1 for none."""
    own = PEAKS_4D if has_drift else PEAKS_3D
    targets: dict[str, tuple[str, ArrayLike]] = {  # the table, and where there is a row
        "parent": (PEAKS_3D, True),
        "envelope": (table, columns["charge"]),
        "feature": (FEATURES, table == own),
        "peak": (own, True),
        "group": (FEATURES, "adduct" in columns and is_grouped(columns["adduct"])),
    }
    return {
        name: np.where(is_known, columns[name] + np.int64(first_rows[target]), -1)
        for name, (target, is_known) in targets.items()
        if name in columns
    }


def _lock_metadata(locks: dict[int, LockFactors]) -> Metadata:
    columns = {
        "run": (np.repeat(list(locks), [len(lock.times) for lock in locks.values()]).astype(np.int32), ""),
        "time": (np.concatenate([lock.times for lock in locks.values()]), "s"),
        "factor": (np.concatenate([lock.values for lock in locks.values()]), "1"),
    }
    datasets = {f"ims/lock_mass/{name}": values for name, (values, _) in columns.items()}
    return Metadata(datasets, {f"ims/lock_mass/{name}": {"units": units} for name, (_, units) in columns.items()})


def _schema(table: str, units: dict[str, str], has_ccs: bool) -> dict[str, Column]:
    row = LINKED_ROWS[table]
    dtypes = {name: _WIDER_TYPES.get(name, row[name].name) for name in row.names or ()}
    dtypes |= {"stream": "int32", "ccs": "float32"} if has_ccs else {"stream": "int32"}
    return {
        name: Column(dtype, "1" if name.endswith("_snr") else units.get(name.partition("_")[0], ""))
        for name, dtype in dtypes.items()
    }
