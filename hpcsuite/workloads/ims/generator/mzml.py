"""Writes generated frames as mzML, one combined spectrum for each."""

import binascii
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from hpcsuite.version import __version__
from hpcsuite.workloads.ims.generator.design import FRAME_SECONDS, Design
from hpcsuite.workloads.ims.generator.frames import Batch
from hpcsuite.workloads.ims.run import STRIP

_NAMES = {
    "MS:1000031": "instrument model",
    "MS:1000040": "m/z",
    "MS:1000016": "scan start time",
    "MS:1000128": "profile spectrum",
    "MS:1000130": "positive scan",
    "MS:1000131": "number of detector counts",
    "MS:1000511": "ms level",
    "MS:1000514": "m/z array",
    "MS:1000515": "intensity array",
    "MS:1000521": "32-bit float",
    "MS:1000523": "64-bit float",
    "MS:1000544": "Conversion to mzML",
    "MS:1000574": "zlib compression",
    "MS:1000579": "MS1 spectrum",
    "MS:1000795": "no combination",
    "MS:1000799": "custom unreleased software tool",
    "MS:1003007": "raw ion mobility array",
    "UO:0000010": "second",
    "UO:0000028": "millisecond",
}
_ACCESSIONS = {name: accession for accession, name in _NAMES.items()}


def _term(name: str, value: object = "", unit: str = "") -> str:
    text = f'<cvParam cvRef="MS" accession="{_ACCESSIONS[name]}" name="{name}" value="{value}"'
    if unit:
        text += f' unitCvRef="{_ACCESSIONS[unit][:2]}" unitAccession="{_ACCESSIONS[unit]}" unitName="{unit}"'
    return text + "/>"


def _head(spectra: int) -> str:
    return f"""<?xml version="1.0" encoding="utf-8"?>
<mzML xmlns="http://psi.hupo.org/ms/mzml" version="1.1.0">
<cvList count="2">
<cv id="MS" fullName="Proteomics Standards Initiative Mass Spectrometry Ontology"
 URI="http://purl.obolibrary.org/obo/ms.obo"/>
<cv id="UO" fullName="Unit Ontology" URI="http://purl.obolibrary.org/obo/uo.obo"/>
</cvList>
<fileDescription><fileContent>{_term("MS1 spectrum")}</fileContent></fileDescription>
<softwareList count="1">
<software id="hpcsuite" version="{__version__}">{_term("custom unreleased software tool", "hpcsuite")}</software>
</softwareList>
<instrumentConfigurationList count="1">
<instrumentConfiguration id="generator">{_term("instrument model")}</instrumentConfiguration>
</instrumentConfigurationList>
<dataProcessingList count="1">
<dataProcessing id="generation">
<processingMethod order="0" softwareRef="hpcsuite">{_term("Conversion to mzML")}</processingMethod>
</dataProcessing>
</dataProcessingList>
<run id="generated" defaultInstrumentConfigurationRef="generator">
<spectrumList count="{spectra}" defaultDataProcessingRef="generation">
"""


def write_mzml(path: Path, design: Design, batches: Iterable[Batch], threads: int) -> None:
    mz = design.mz.value_at(np.arange(design.masses))
    drift = design.drift.value_at(np.arange(design.drifts)).astype("<f4") if design.drift else None

    def spectrum(frame: int, census: NDArray[np.int64], points: NDArray[Any]) -> bytes:
        # Converters put one drift bin's spectrum after the other, so m/z does not ascend.
        order = np.argsort(points["drift"], kind="stable")
        masses = np.repeat(np.arange(len(census)) * STRIP, census) + points["mass"] % STRIP
        arrays = [
            _array(mz[masses[order]], "m/z array", "m/z"),
            _array(points["count"][order], "intensity array", "number of detector counts"),
        ]
        if drift is not None:
            arrays.append(_array(drift[points["drift"][order]], "raw ion mobility array", "millisecond"))
        opening = (
            f'<spectrum index="{frame}" id="scan={frame + 1}" defaultArrayLength="{len(points)}">\n'
            f"{_term('ms level', 1)}{_term('MS1 spectrum')}{_term('positive scan')}{_term('profile spectrum')}\n"
            f'<scanList count="1">{_term("no combination")}'
            f"<scan>{_term('scan start time', frame * FRAME_SECONDS, 'second')}</scan></scanList>\n"
            f'<binaryDataArrayList count="{len(arrays)}">\n'
        )
        return b"".join([opening.encode(), *arrays, b"</binaryDataArrayList>\n</spectrum>\n"])

    with path.open("wb") as file, ThreadPoolExecutor(threads) as pool:
        file.write(_head(design.frames).encode())
        for batch in batches:
            file.writelines(pool.map(spectrum, batch.frames, batch.census, np.split(batch.points, batch.starts[1:-1])))
        file.write(b"</spectrumList>\n</run>\n</mzML>\n")


def _array(values: NDArray[Any], name: str, unit: str) -> bytes:
    text = binascii.b2a_base64(isal_zlib.compress(values.data), newline=False)
    terms = _term(f"{8 * values.itemsize}-bit float") + _term("zlib compression") + _term(name, unit=unit)
    opening = f'<binaryDataArray encodedLength="{len(text)}">{terms}\n<binary>'
    return b"".join([opening.encode(), text, b"</binary>\n</binaryDataArray>\n"])
