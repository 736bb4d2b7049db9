"""The commands and their options. This imports little, so that --help is instant."""

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from hpcsuite.cli.mummer_flags import parse_mummer_flags
from hpcsuite.errors import InputError
from hpcsuite.version import __version__

_JOB_SUFFIXES = (".yaml", ".yml")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def parse_arguments(words: Sequence[str]) -> argparse.Namespace:
    if words and words[0] == "mummer":
        return parse_mummer_flags(words[1:])
    # No abbreviations: a later option could make one ambiguous, and break the script that used it.
    parser = _Parser(prog="hpcsuite", description="Scientific workloads for GPU clusters.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"hpcsuite {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    _add_job_options(command("run", "run a job, alone or under mpiexec or srun"))
    _add_job_options(command("check", "check a job, and print its plan, memory and output size"))

    _add_scaling_options(command("scale", "run a job on several numbers of ranks, or read such runs, and compare them"))

    _add_search_options(command("lcs", "search a database for the sequences most like each query, and print the hits"))
    command("mummer", "find maximal exact matches, with the flags and the output of mummer")

    index = command("index", "build the index that map needs, beside the reference")
    index.add_argument("reference", metavar="REF.fa", help="FASTA, plain or compressed")
    _add_device_options(index)
    _add_mapping_options(command("map", "map reads to a reference, and write SAM or BAM"))

    _add_generator_options(command("generate", "make up an LC/IMS/MS run, and write its true ions beside it"))

    convert = command("convert", "put an LC/IMS/MS run on its grids, in a raw file that is fast to read")
    convert.add_argument("input", metavar="INPUT", help="mzML, a Bruker .d folder or a table; - is standard input")
    convert.add_argument("-o", "--output", type=Path, metavar="OUT.h5", help="default: NAME.raw.h5, beside the input")
    convert.add_argument("--memory", metavar="SIZE", help="the budget of one node, such as 2G")
    convert.add_argument("--single-writer", action="store_true", help="only rank 0 opens the output")

    importing = command("import", "turn a HipGISAXS deck into a gisaxs job")
    importing.add_argument("deck", type=Path, metavar="DECK.hig", help="either dialect, or the YAML form")
    importing.add_argument(
        "-o", "--output", type=Path, metavar="JOB.yaml", help="default: DECK.yaml, or DECK.job.yaml for a YAML deck"
    )
    importing.set_defaults(command="import_deck")  # a module cannot be named for a keyword

    show = command("show", "print what a result holds")
    show.add_argument("result", type=Path, metavar="RESULT.h5")

    plot = command("plot", "draw a result")
    plot.add_argument("result", type=Path, metavar="RESULT.h5")
    plot.add_argument("-o", "--output", type=Path, metavar="PICTURE.png", help="default: beside the result")

    export = command("export", "write a result as a table or a detector image")
    export.add_argument("result", type=Path, metavar="RESULT.h5")
    export.add_argument(
        "--format",
        metavar="FORMAT",
        help="by default as the output is named. For gisaxs: tiff, edf, tsv for a curve, parameters for a fit; "
        "for lcs: tsv, blast; for mem: mummer, paf; for ims: csv, csv3d, settings",
    )
    export.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: the standard output")

    _add_slurm_options(command("slurm", "print a batch script for a job, an array of jobs or a scaling series"))

    compiling = command("compile", "compile the kernels ahead of time, so that the ranks of a large run need not")
    compiling.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="default: all")
    compiling.add_argument("--architecture", metavar="SM", help="of the GPU, such as sm_80; default: the GPU at hand")

    tuning = command("tune", "search for the tile and launch sizes that run a job fastest on this kind of device")
    tuning.add_argument("job", type=Path, metavar="JOB.yaml", help="one of a few seconds; it is run many times")
    _add_overrides(tuning)
    _add_device_options(tuning)

    command("info", "print the MPI library, GPUs and compiler found, and what to fix")

    example = command("example", "copy a ready job and its data, or list the examples")
    example.add_argument("name", nargs="?", metavar="NAME")
    example.add_argument("folder", nargs="?", type=Path, default=Path(), metavar="FOLDER", help="default: this one")
    if not words or words[0] not in commands.choices:
        _refuse_job_as_command(words)
        return parser.parse_args(words)
    own: argparse.ArgumentParser = commands.choices[words[0]]
    named = argparse.Namespace(command=own.get_default("command") or words[0])
    if words[0] in ("lcs", "map"):  # as with bwa, options may stand between the files
        _refuse_job_as_input(words)
        return own.parse_intermixed_args(words[1:], named)
    return own.parse_args(words[1:], named)


def _refuse_job_as_command(words: Sequence[str]) -> None:
    if words and words[0].endswith(_JOB_SUFFIXES):
        raise InputError(f"{words[0]} is no command; to run a job: hpcsuite run {shlex.join(words)}")
    if words and words[0] in ("formfactor", "gisaxs", "mem", "ims"):
        also = ", or hpcsuite mummer" * (words[0] == "mem")
        raise InputError(f"{words[0]} is a workload; use hpcsuite run JOB.yaml{also} (see hpcsuite example {words[0]})")


def _refuse_job_as_input(words: Sequence[str]) -> None:
    if len(words) == 2 and words[1].endswith(_JOB_SUFFIXES):
        raise InputError(f"{words[0]} takes sequence files; to run a job: hpcsuite run {shlex.quote(words[1])}")


def _add_job_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", type=Path, metavar="JOB.yaml")
    parser.add_argument("-o", "--output", type=Path, metavar="OUT.h5", help="default: JOB.h5, beside the job")
    _add_overrides(parser)
    _add_machine_options(parser)


def _add_scaling_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="JOB.yaml|RESULT.h5", help="a job, or its results")
    parser.add_argument("--ranks", metavar="N,N,...", help="for a job; a CPU rank has one core, or HPCSUITE_THREADS")
    parser.add_argument("-o", "--output", type=Path, metavar="PICTURE.png", help="default: beside the job or results")
    _add_overrides(parser)
    _add_device_options(parser)


def _add_overrides(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set", action="append", default=[], dest="overrides", metavar="KEY=VALUE", help="change a key: q.y.points=64"
    )


def _add_device_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend", choices=("auto", "gpu", "cpu"), default="auto", help="default: a GPU if there is one"
    )
    parser.add_argument("--memory", metavar="SIZE", help="the budget of one GPU, or of one node on CPUs, such as 2G")


def _add_machine_options(parser: argparse.ArgumentParser) -> None:
    _add_device_options(parser)
    parser.add_argument("--single-writer", action="store_true", help="only rank 0 opens the output")


def _add_slurm_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("jobs", nargs="+", type=Path, metavar="JOB.yaml", help="several make a job array")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--nodes", metavar="N", help="default: 1")
    size.add_argument("--ranks", metavar="N,N...", help="a scaling series, such as 1,2,4,8")
    parser.add_argument("--ranks-per-node", metavar="N", help="with GPUs, a node's number of them; default: the site's")
    parser.add_argument("--site", default="generic", metavar="NAME", help="generic, the default, or perlmutter")
    parser.add_argument("--time", default="00:30:00", metavar="H:M:S", help="of each turn; default: %(default)s")
    parser.add_argument("--account", metavar="NAME")
    parser.add_argument("--partition", metavar="NAME")
    parser.add_argument("--submit", action="store_true", help="hand the script to sbatch, and do not print it")

    run = parser.add_argument_group("as for hpcsuite run")
    run.add_argument("--backend", choices=("gpu", "cpu"), default="gpu", help="default: gpu")
    run.add_argument("-o", "--output", type=Path, metavar="OUT.h5")
    run.add_argument("--set", action="append", default=[], dest="overrides", metavar="KEY=VALUE")
    run.add_argument("--memory", metavar="SIZE")
    run.add_argument("--single-writer", action="store_true")


def _add_mapping_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("reference", metavar="REF.fa", help="FASTA; it is indexed if it has not been")
    parser.add_argument("reads", metavar="READS", help="FASTQ or FASTA, plain or compressed; - is standard input")
    parser.add_argument("mates", nargs="?", metavar="MATES", help="the second read of each pair")
    parser.add_argument("-o", "--output", metavar="OUT.sam|OUT.bam", help="default: SAM on the standard output")
    parser.add_argument("-R", dest="read_group", metavar="LINE", help=r"a read group, such as '@RG\tID:x\tSM:y'")
    parser.add_argument("-p", dest="interleaved", action="store_true", help="READS holds pairs, mate after mate")
    parser.add_argument("-C", dest="comments", action="store_true", help="append each read's comment, as SAM tags")
    parser.add_argument("-M", dest="secondary_splits", action="store_true", help="flag split parts as secondary")
    parser.add_argument("-Y", dest="soft_splits", action="store_true", help="clip split parts softly")
    parser.add_argument("-t", dest="threads", type=int, metavar="N", help="ignored: all allowed cores are used")
    parser.add_argument("-K", dest="batch", metavar="N", help="ignored: the output never depends on batches")
    parser.add_argument("-v", dest="verbosity", type=int, metavar="N", help="ignored: bwa's level of messages")
    _add_machine_options(parser)


def _add_generator_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output", type=Path, metavar="OUT.h5|OUT.mzML", help="the truth goes to this name + .truth.csv")
    parser.add_argument(
        "--size",
        default="300x10000x200",
        metavar="FRAMESxMASSESxDRIFTS",
        help="in cells, without the last for no mobility; default: %(default)s",
    )
    parser.add_argument("--ions", type=int, metavar="N", help="default: in proportion to the size")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")


def _add_search_options(parser: argparse.ArgumentParser) -> None:
    """The job checks the values and has the defaults, so a flag that is not given stays None."""
    parser.add_argument("queries", metavar="QUERIES", help="FASTA or FASTQ, plain or compressed; - is standard input")
    parser.add_argument("database", nargs="+", metavar="DATABASE", help="one or more such files")
    parser.add_argument("-o", "--output", type=Path, metavar="OUT.h5", help="keep the result, and be able to resume")
    parser.add_argument("--table", choices=("tsv", "blast"), default="tsv", help="blast turns --alignments on")
    _add_machine_options(parser)

    search = parser.add_argument_group("search")
    search.add_argument("--top", type=_number_or_word, metavar="N|all", help="the hits to keep for each query")
    search.add_argument("--min-score", type=int, metavar="SCORE", help="drop the hits that score less")
    search.add_argument("--max-evalue", type=float, metavar="E", help="drop the hits with a larger e-value")
    search.add_argument("--alignments", action="store_const", const=True, help="align each hit")
    search.add_argument("--strands", metavar="forward|both", help="both: also each query's reverse complement")
    search.add_argument(
        "--lines", action="store_const", const="lines", dest="format", help="the files hold one text on each line"
    )
    search.add_argument("--candidates", type=int, metavar="N", help="score only the N longest LCS; may lose hits")
    search.add_argument("--method", metavar="METHOD", help="how the scores are computed")

    scoring = parser.add_argument_group("scoring", "With none of these, hits are ranked by the length of the LCS.")
    scoring.add_argument("--match", type=int, metavar="SCORE", help="of two equal letters, such as 2")
    scoring.add_argument("--mismatch", type=int, metavar="SCORE", help="of two different letters, such as -3")
    scoring.add_argument("--matrix", metavar="NAME|FILE", help="in place of those two, such as BLOSUM62")
    scoring.add_argument("--gap", type=int, metavar="SCORE", help="of each letter of a gap, such as -5")
    scoring.add_argument("--gap-open", type=int, metavar="SCORE", help="in place of --gap: once a gap, such as -11")
    scoring.add_argument("--gap-extend", type=int, metavar="SCORE", help="and for each of its letters, such as -1")
    scoring.add_argument("--mode", metavar="MODE", help="global, the default, semiglobal, infix or local")


def _number_or_word(text: str) -> int | str:
    try:
        return int(text)
    except ValueError:
        return text
