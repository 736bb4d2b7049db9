"""Which format a file's name promises."""

from pathlib import Path

HDF5 = (".h5", ".hdf5", ".hdf", ".he5", ".hd5", ".nxs")
PICTURES = (".png", ".pdf", ".svg")
ALIGNMENTS = (".sam", ".bam", ".cram")
SEQUENCE_OUTPUTS = (*ALIGNMENTS, ".delta", ".1delta", ".mdelta", ".paf", ".vcf")
TABLES = (".csv", ".tsv")
DETECTOR_IMAGES = (".tif", ".tiff", ".edf")
YAML = (".yaml", ".yml")
COMPRESSED = (".gz", ".bz2", ".xz", ".zst")

# Those of users' other programs. A suffix that is not listed, as in hits.m8 or run.3, promises nothing.
_OTHERS = """
    .7z .bgz .lz4 .rar .tar .tgz .zip
    .arrow .db .doc .docx .feather .htm .html .json .jsonl .mat .msgpack .nc .npy .npz .ods .parquet .pickle .pkl .rdata
    .rds .sqlite .toml .xls .xlsb .xlsm .xlsx .zarr
    .bmp .cbf .eps .fits .gif .jpeg .jpg .mrc .ps .webp .obj .ply .stl .vtk
    .aln .axt .bcf .bed .chain .delta .fa .faa .fasta .fastq .fna .fq .gff .gff3 .gtf .maf .paf .psl .vcf
    .mcoords .mdelta .qdiff .rdiff .snps
    .cdf .imzml .mgf .ms1 .ms2 .msp .mz5 .mzdata .mzid .mzml .mzmlb .mztab .tdf .tdf_bin
"""
_KNOWN = {*HDF5, *PICTURES, *ALIGNMENTS, *TABLES, *DETECTOR_IMAGES, *YAML, *COMPRESSED, *_OTHERS.split()}


def promised_format(path: Path) -> str | None:
    """The suffix in lower case, if it is that of a known format."""
    suffix = path.suffix.lower()
    return suffix if suffix in _KNOWN or suffix.endswith("xml") else None
