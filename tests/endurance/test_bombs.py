"""Small files that stand for huge ones are refused within caps on memory, file size and processor time."""

import base64
import bz2
import gzip
import io
import lzma
import re
import resource
import shutil
import struct
import subprocess
import zipfile
import zlib

import h5py
import numpy as np
import pytest
import tifffile
import zstandard

from hpcsuite.cli.example import examples
from tests import launching
from tests.endurance.jobs import write_job
from tests.workloads.ims import mzml_writer
from tests.workloads.ims import test_reading_tdf as tdf

CAPS = {resource.RLIMIT_DATA: 1 << 30, resource.RLIMIT_FSIZE: 2 << 30, resource.RLIMIT_CPU: 60}
BLOCK = 16 << 20
PACKERS = {"gz": gzip.compress, "xz": lzma.compress, "bz2": bz2.compress, "zst": zstandard.compress}


def assert_refused(job, *phrases, **settings):
    def cap():
        for kind, limit in CAPS.items():
            resource.setrlimit(kind, (limit, limit))

    flags = [f"--set={key}={value}" for key, value in settings.items()]
    words = launching.command("run", job, "--backend", "cpu", "--memory", "200M", *flags)
    environment = launching.environment(HPCSUITE_THREADS="3")
    done = subprocess.run(words, capture_output=True, text=True, env=environment, preexec_fn=cap, timeout=300)
    launching.assert_refused(done, 2, *phrases)


def example(name, folder):
    return shutil.copytree(examples()[name].parent, folder / name) / f"{name}.yaml"


def packed(suffix, head, filler=b"\0", blocks=256):
    return PACKERS[suffix](head) + PACKERS[suffix](filler * BLOCK) * blocks


def zlib_bomb(blocks=256):
    """It has no end, which no reader should come near."""
    packer = zlib.compressobj()
    first, later = (packer.compress(bytes(BLOCK)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + later * blocks


def test_yaml_aliases(tmp_path):
    levels = [f"a{k}: &a{k} [{', '.join([f'*a{k - 1}'] * 9)}]" for k in range(1, 12)]
    (job := tmp_path / "job.yaml").write_text("\n".join(["workload: lcs", "a0: &a0 x", *levels]))
    assert_refused(job, "more than 1,000,000 values")


@pytest.mark.parametrize(
    ("name", "key", "suffix", "blocks"),
    [
        ("lcs", "database", "gz", 256),
        ("lcs", "queries", "xz", 256),
        ("mem", "reference", "zst", 256),
        ("mem", "queries", "gz", 1024),  # large enough to be unpacked in parallel
        ("map", "reference", "bz2", 256),
        ("map", "reads", "gz", 256),
        ("ims", "input", "gz", 256),
    ],
)
def test_packed_text(tmp_path, name, key, suffix, blocks):
    (bomb := tmp_path / f"bomb.{suffix}").write_bytes(packed(suffix, b">a\n", b"A", blocks))
    assert_refused(example(name, tmp_path), bomb.name, "unpacks past the limit", **{key: bomb})
    assert sum(file.stat().st_blocks for file in tmp_path.glob("*/*.partial/*")) * 512 < 16 << 20


def test_a_mesh(tmp_path):
    (bomb := tmp_path / "bomb.obj.gz").write_bytes(packed("gz", b"v 0 0 0\n", b" "))
    assert_refused(example("formfactor", tmp_path), "unpacks past the limit", **{"shape.file": bomb})


def npy_header(shape):
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), {"descr": "u1", "fortran_order": False, "shape": shape})
    return file.getvalue()


def npz(head):
    archive = zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("volume.npy", "w") as member:
        member.writelines([head, *[bytes(BLOCK)] * 72])
    return file.getvalue()


def tiff(side):
    options = {"shape": (side, side), "dtype": "u1", "compression": "zlib", "rowsperstrip": side, "metadata": None}
    tifffile.imwrite(file := io.BytesIO(), iter([zlib_bomb()]), **options)
    return file.getvalue()


def hdf5():
    with h5py.File(file := io.BytesIO(), "w") as content:
        content.create_dataset("volume", (1 << 20,) * 2, "u1", chunks=(64, 64))
    return file.getvalue()


ARRAYS = {
    "huge.npz": lambda: npz(npy_header((1 << 20,) * 2)),
    "header.npz": lambda: npz(b"\x93NUMPY\2\0\xff\xff\xff\xff"),
    "huge.tif": lambda: tiff(60_000),
    "strip.tif": lambda: tiff(48),
    "endless.tif.gz": lambda: packed("gz", b"II*\0"),
    "endless.edf.gz": lambda: packed("gz", b"{\n"),
    "endless.edf.bz2": lambda: packed("bz2", b"{\n"),
    "endless.txt.gz": lambda: packed("gz", b"1 2\n", b" "),
    "unwritten.h5": hdf5,
}


@pytest.mark.parametrize("name", ARRAYS)
def test_voxels_and_images(tmp_path, name):
    (bomb := tmp_path / name).write_bytes(ARRAYS[name]())
    assert_refused(write_job("gisaxs", tmp_path), name, **{"structures.0.particles.0.shape.file": bomb})
    assert_refused(write_job("fit", tmp_path), name, **{"fit.data": bomb})


def test_xml_entities(tmp_path):
    entities = "".join(f'<!ENTITY e{k} "{f"&e{k - 1};" * 10}">' for k in range(1, 12))
    text = mzml_writer.document([mzml_writer.Spectrum(time="&e11;")])
    (bomb := tmp_path / "bomb.mzML").write_text(
        text.replace("<mzML", f'<!DOCTYPE m [<!ENTITY e0 "1">{entities}]><mzML')
    )
    assert_refused(example("ims", tmp_path), bomb.name, input=bomb)


@pytest.mark.parametrize("length", [2, 1 << 29])
def test_an_mzml_array(tmp_path, length):
    text = mzml_writer.document([mzml_writer.Spectrum()]).replace('ArrayLength="2"', f'ArrayLength="{length}"')
    text = re.sub("<binary>[^<]*", f"<binary>{base64.b64encode(zlib_bomb()).decode()}", text, count=2)
    (bomb := tmp_path / "bomb.mzML").write_text(text)
    assert_refused(example("ims", tmp_path), bomb.name, input=bomb)


@pytest.mark.parametrize("points", [3, 1 << 29])
def test_a_tdf_frame(tmp_path, points):
    packer = zstandard.ZstdCompressor(1).compressobj()
    data = b"".join(map(packer.compress, [bytes(BLOCK)] * 128)) + packer.flush()
    (bomb := tmp_path / "bomb.d").mkdir()
    (bomb / "analysis.tdf_bin").write_bytes(struct.pack("<II", 8 + len(data), 3) + data)
    tdf.change(bomb, f"{tdf.SCHEMA} INSERT INTO Frames (Id, Time, TimsId, NumPeaks) VALUES (1, 0.5, 0, {points})")
    assert_refused(example("ims", tmp_path), bomb.name, input=bomb)


def test_a_table_that_was_never_written(tmp_path):
    with h5py.File(bomb := tmp_path / "bomb.h5", "w") as file:
        for column in ("time", "mz", "intensity"):
            file.create_dataset(column, (1 << 40,), "f4", chunks=(1 << 16,), fillvalue=100)
    assert_refused(example("ims", tmp_path), bomb.name, input=bomb)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("formfactor", {"q.y.points": 10**7, "q.z.points": 10**7}),
        ("formfactor", {"q.y.points": 10**10}),
        ("gisaxs", {"detector.phi_f.bins": 10**9}),
        ("gisaxs", {"beam.alpha_i": "{min: 0.1, max: 1, points: 1000000000}"}),
        ("gisaxs", {"layers.1.thickness": 1e12}),
        ("film", {"averaging.slices": 10**9}),
        ("ims", {"grid.mz": "{cells: [0, 1e12], values: [399, 405]}"}),
        ("ims", {"grid.mz": "{cells: [0, 6e7], values: [399, 405]}"}),
        ("ims", {"grid.time": "1e-6 s"}),
        ("ims", {"grid.drift": "{cells: [0, 65000], values: [9.9, 16.3]}", "widths": "{time: 1000, mz: 9, drift: 9}"}),
    ],
    ids=str,
)
def test_an_absurd_grid(tmp_path, name, settings):
    assert_refused(example(name, tmp_path), **settings)
