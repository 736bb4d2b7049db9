"""Features in mzTab-M 2.0. Each is also a small molecule without an identity, and each run is an assay."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np
from numpy.typing import NDArray

from hpcsuite.messages import one_line
from hpcsuite.workloads.ims.output.feature_table import FeatureTable, by_run, mean_of_runs
from hpcsuite.workloads.ims.output.spectrum_text import Template, only_if

_POLARITIES = ("[MS, MS:1000130, positive scan, ]", "[MS, MS:1000129, negative scan, ]")
_ABUNDANCE = "[MS, MS:1001844, MS1 feature area, ]"
_LAST_METADATA = {
    "study_variable[1]-description": "all runs",
    "cv[1]-label": "MS",
    "cv[1]-full_name": "PSI-MS controlled vocabulary",
    "cv[1]-version": "4.2.2",
    "cv[1]-uri": "https://raw.githubusercontent.com/HUPO-PSI/psi-ms-CV/master/psi-ms.obo",
    "database[1]": '[,, "no database", null ]',
    "database[1]-prefix": "null",
    "database[1]-version": "Unknown",
    "database[1]-uri": "null",
    "small_molecule-quantification_unit": _ABUNDANCE,
    "small_molecule_feature-quantification_unit": _ABUNDANCE,
    "id_confidence_measure[1]": "[MS, MS:1002888, small molecule confidence measure, ]",
}
# A column has a field with its form, or nothing to say.
_IDENTITY = ["database_identifier", "chemical_formula", "smiles", "inchi", "chemical_name", "uri"]
_IDENTITY += ["theoretical_neutral_mass"]
_MOLECULE = {"SML_ID": "id:0", "SMF_ID_REFS": "id:0", **dict.fromkeys(_IDENTITY, ""), "adduct_ions": "ion:name"}
_MOLECULE |= {"reliability": "unknown_compound:0", "best_id_confidence_measure": "", "best_id_confidence_value": ""}
_SUMMARY = {"abundance_study_variable[1]": "mean:g", "abundance_variation_study_variable[1]": "variation:5"}
_FEATURE = {
    "SMF_ID": "id:0",
    "SME_ID_REFS": "",
    "SME_ID_REF_ambiguity_code": "",
    "adduct_ion": "ion:name",
    "isotopomer": "",
    "exp_mass_to_charge": "mz:6",
    "charge": "charge:0",
    "retention_time_in_seconds": "time:3",
    "retention_time_in_seconds_start": "time_start:3",
    "retention_time_in_seconds_end": "time_stop:3",
}
_OPTIONAL = {"stream": "stream:name", "neutral_mass": "mass:6", "ion_mobility": "drift:5", "ccs": "ccs:3"}
_OPTIONAL |= {"adduct": "adduct:name"}  # the standard's columns cannot say that it is undecided
_UNKNOWN_COMPOUND = 4  # the level of reliability
_LEAST_GENERAL = 1e-3  # a smaller number would be spelt in scientific notation, which the format forbids


def write_mztab(group: h5py.Group, file: BinaryIO) -> None:
    table = FeatureTable(group)
    file.writelines(f"MTD\t{key}\t{value}\n".encode() for key, value in _metadata(group, table))
    runs = range(len(table.runs))
    assays = {f"abundance_assay[{run + 1}]": f"abundance{run}:g" for run in runs}
    optional = {f"opt_global_{name}": field for name, field in _OPTIONAL.items()}
    if len(runs) > 1:
        optional |= {f"opt_assay[{run + 1}]_filled": f"filled{run}:0" for run in runs}
    _write_section(file, table, ("SMH", "SML"), _MOLECULE | assays | _SUMMARY)
    _write_section(file, table, ("SFH", "SMF"), _FEATURE | assays | optional)


def _metadata(group: h5py.Group, table: FeatureTable) -> Iterator[tuple[str, str]]:
    """Yields the fields in the order that the format demands."""
    version = group.file.attrs["hpcsuite_version"]
    yield "mzTab-version", "2.0.0-M"
    yield "mzTab-ID", f"hpcsuite-{group.file.attrs['created']}"
    yield "software[1]", f"[MS, MS:1000799, custom unreleased software tool, hpcsuite {version}]"
    yield "quantification_method", "[MS, MS:1001834, LC-MS label-free quantitation analysis, ]"
    run_of_stream, is_negative = (group["streams"][name][()] for name in ("run", "negative"))
    for run, path in enumerate(table.paths):
        yield f"ms_run[{run + 1}]-location", Path(path).as_uri()
        # An empty run is taken to be like the others.
        for number, polarity in enumerate(np.unique(is_negative[run_of_stream == run]).tolist() or is_negative[:1], 1):
            yield f"ms_run[{run + 1}]-scan_polarity[{number}]", _POLARITIES[polarity]
    for number, name in enumerate(table.runs, 1):
        yield f"assay[{number}]", name
        yield f"assay[{number}]-ms_run_ref", f"ms_run[{number}]"
    yield "study_variable[1]", "undefined"
    yield "study_variable[1]-assay_refs", "|".join(f"assay[{run + 1}]" for run in range(len(table.runs)))
    yield from _LAST_METADATA.items()


def _write_section(file: BinaryIO, table: FeatureTable, prefixes: Sequence[str], columns: Mapping[str, str]) -> None:
    forms = dict(field.split(":") for field in columns.values() if field)
    parts = [prefixes[1]]
    for name, _, form in (field.partition(":") for field in columns.values()):
        parts += [f"\t{{{name}:{form}}}", f"\tnull{{no_{name}:if}}"] if name else ["\tnull"]
        parts += [f"\t{{small_{name}:10}}"] if form == "g" else []
    template = Template([*parts, "\n"], table.labels(one_line))
    file.write("\t".join([f"\n{prefixes[0]}", *columns]).encode() + b"\n")
    for block in table.blocks():
        fields = _fields(block)
        for name, form in forms.items():
            values = fields[name]
            fields[f"no_{name}"] = only_if(np.isnan(values))
            if form == "g":
                fields[f"small_{name}"] = only_if(values < _LEAST_GENERAL, values)
                fields[name] = only_if(values >= _LEAST_GENERAL, values)
        template.write(file, fields)


def _fields(block: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    abundances = block["abundance"].astype(np.float64)
    mean = mean_of_runs(abundances)
    counts = np.isfinite(abundances).sum(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        variation = np.sqrt(np.nansum((abundances - mean[:, None]) ** 2, axis=1) / (counts - 1)) / mean
    fields = block | {"id": block["row"] + 1, "mean": mean, "variation": only_if(counts > 1, variation)}
    fields["unknown_compound"] = np.full(len(mean), _UNKNOWN_COMPOUND)
    return fields | by_run("abundance", abundances) | by_run("filled", block["filled"])
