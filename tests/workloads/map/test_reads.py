"""From files to batches, through the driver's stages."""

import gzip
import lzma

import numpy as np
import pytest

from hpcsuite.cli.example import examples
from hpcsuite.driver.mpi.communicator import open_communicator
from hpcsuite.driver.output.destination import MemoryDestination
from hpcsuite.driver.preparation import Request
from hpcsuite.driver.progress import Reporter
from hpcsuite.driver.run import run_job
from hpcsuite.errors import InputError
from hpcsuite.framework.prefetch import Staging
from hpcsuite.framework.stage import Stage
from hpcsuite.result.contents import Metadata
from hpcsuite.sequences.device import fetch
from hpcsuite.workloads.map.lanes import Lane, Share
from hpcsuite.workloads.map.programs import MAX_READ
from hpcsuite.workloads.map.reads import BatchLimits, BatchReader
from hpcsuite.workloads.map.stages.scan_reads import scan_stages
from hpcsuite.workloads.map.stages.unpack import Unpacker
from hpcsuite.workloads.map.workload import Map


def records_of(backend, batch):
    def cut(texts, starts):
        if texts is None:
            return [None] * batch.count
        text, starts = fetch(backend, texts).tobytes().decode(), fetch(backend, starts)
        return [text[starts[read] : starts[read + 1]] for read in range(batch.count)]

    names, comments = cut(batch.names, batch.name_starts), cut(batch.comments, batch.comment_starts)
    return zip(names, comments, cut(batch.bases, batch.starts), cut(batch.qualities, batch.starts), strict=True)


class ReaderOnly(Map):
    """Stops after the reader, with units and batches that are small."""

    def output_files(self):
        return []

    def use_scratch(self, folder):
        pass

    def preload(self, plan):
        return []

    def stages(self, plan, chunk_index):
        self.records = []
        (source,) = yield from Unpacker(self.settings).stages(chunk_index, None)
        unit_bytes = max(9000, sum(len(text.span) for text in source.texts) // 20)
        starts = yield from scan_stages(
            source.texts, unit_bytes, lambda context: Staging(context.backend, 4000), chunk_index
        )
        lane = Lane(source, starts)
        ranges = lane.ranges(unit_bytes)

        def start(context):
            lane.check_mates(context)
            backend = context.backend
            limits = BatchLimits(30_000, 900, 12)
            reader = BatchReader(
                context, [Share(lane, [each]) for each in ranges], Staging(backend, 4000), limits, with_comments=True
            )

            def read(unit):
                self.records += [record for batch in reader.batches(unit) for record in records_of(backend, batch)]
                return iter(())

            return read

        yield Stage("reading", len(ranges), start, "units", lambda _: 1, len(ranges))
        return Metadata({"records": self.records})


@pytest.fixture
def read(tmp_path, backend_name):
    def read(*texts, interleaved=False):
        paths = [tmp_path / name for name in "ab"[: len(texts)]]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text.encode() if isinstance(text, str) else text)
        job = {
            "workload": "map",
            "reference": examples()["map"].with_name("genome.fa.gz"),
            "reads": paths,
            "interleaved": interleaved,
        }
        request = Request(job, (), backend_name, "256M", ReaderOnly)
        with open_communicator() as comm:
            return run_job(comm, request, MemoryDestination(), Reporter()).result.datasets["records"]

    return read


def random_records(seed, longest):
    random = np.random.default_rng(seed)
    lengths = [0, 5000, *random.integers(0, longest, 198)]
    return [
        (
            f"read{k}",
            f"BC:Z:{seed} x" * (k % 3),
            "".join(random.choice(list("ACGTN"), n)),
            "".join(random.choice(list("@+FI#"), n)),
        )
        for k, n in enumerate(lengths)
    ]


def wrapped(text, width):
    return "\n".join(text[at : at + width] for at in range(0, len(text), width))


def fastq(records, mark="", width=1 << 30):
    return "".join(f"@{n}{mark} {c}\n{wrapped(s, width)}\n+\n{wrapped(q, width)}\n" for n, c, s, q in records)


def named(*names):
    return "".join(f"@{name}\nACGT\n+\nFFFF\n" for name in names)


FORMS = {
    "plain": fastq,
    "wrapped": lambda records, mark: fastq(records, mark, 37),
    "crlf": lambda records, mark: "\ufeff" + fastq(records, mark).replace("\n", "\r\n") + "\r\n",
    "unended": lambda records, mark: fastq(records, mark)[:-1],
    "gzip": lambda records, mark: gzip.compress(fastq(records, mark).encode()),
    "xz": lambda records, mark: lzma.compress(fastq(records, mark).encode(), preset=0),
}


@pytest.mark.parametrize("form", FORMS)
def test_two_files_of_unequal_records_pair_up(read, form):
    firsts, seconds = random_records(1, 300), random_records(2, 40)
    expected = [record for pair in zip(firsts, seconds, strict=True) for record in pair]
    assert read(FORMS[form](firsts, "/1"), FORMS[form](seconds, "/2")) == expected


def test_one_file_is_single_or_interleaved(read):
    records = [record for pair in zip(random_records(1, 90), random_records(2, 90), strict=True) for record in pair]
    assert read(fastq(records)) == read(fastq(records), interleaved=True) == records
    assert read("") == read("", "") == []


def test_fasta_reads_have_no_qualities(read):
    records = random_records(3, 200)
    text = ";opening\n" + "".join(f">{n}\t{c}\n;note\n{wrapped(s.lower(), 60)}\n\n" for n, c, s, _ in records)
    assert read(text) == [(*record[:3], None) for record in records]


def test_what_is_no_letter_becomes_n_and_u_becomes_t(read):
    assert read("@a\nac.t-*=ry1[{`@zuUv\n+\nFFFFFFFFFFFFFFFFFF\n")[0][2] == "ACNTNNNRYNNNNNZTTV"


def test_names_lose_the_marks_of_mates(read):
    pairs = read(named("a/1", "a/2", "s.7.1", "s.7.2", "s.1", "s.1", "b/1", "b/3", "/1", "/1"), interleaved=True)
    assert [pair[0] for pair in pairs] == ["a", "a", "s.7", "s.7", "s.1", "s.1", "b", "b", "/1", "/1"]
    assert [single[0] for single in read(named("a/2", "s.1", "x" * 254 + "/1"))] == ["a", "s.1", "x" * 254]


MANY = [f"r{k}" for k in range(900)]
ERRORS = {
    "out of step": ((named(*MANY, "x"), named(*MANY, "y")), r"b:3601: record 901 \(y\).*out of step.*901 \(x\) of .*a"),
    "other numbers": ((named("s.2"), named("s.3")), "out of step"),
    "short mates": ((named(*MANY), named(*MANY[:-2])), r"a:3593: record 899 \(r898\): has no mate: .*b ends after 898"),
    "no first mates": (("", named("x")), r"b:1: record 1 \(x\): has no mate"),
    "two formats": ((named("x"), ">x\nACGT\n"), "one is FASTA"),
    "long name": ((named(*MANY, "x" * 255),), "record 901 .*254"),
    "no name": ((named("x", " y"),), "record 2 .*needs a name"),
    "at sign": ((named("x", "y@z"),), r"record 2 \(y@z\).*printable ASCII"),
    "accent": ((named("é"),), "record 1 .*printable ASCII"),
    "control byte": ((named(*MANY) + "@x\nAC\1T\n+\nFFFF\n",), r"a:3602: record 901 \(x\).*0x01"),
    "short quality": ((named("x") + "@y\nACGT\n+\nFF\n",), r"record 2 \(y\).*length 2"),
    "long read": ((f">x\nA\n>y\n{'A' * (MAX_READ + 1)}\n",), r"record 2 \(y\).*longer than 1,048,576"),
    "truncated": ((named(*MANY), gzip.compress(named(*MANY).encode())[:-20]), "b:.*truncated"),
}


@pytest.mark.parametrize("error", ERRORS)
def test_errors_name_the_record(read, error):
    texts, message = ERRORS[error]
    with pytest.raises(InputError, match=message):
        read(*texts)


@pytest.mark.parametrize("seed", range(4))
def test_single_reads_among_pairs_get_empty_mates(read, seed):
    sizes = np.random.default_rng(seed).integers(1, 3, 700 + seed)
    names = [f"r{number}" for number, size in enumerate(sizes) for _ in range(size)]
    expected = [name for number, size in enumerate(sizes) for name in (f"r{number}", f"r{number}" * (size - 1))]
    assert [record[0] for record in read(named(*names), interleaved=True)] == expected


def test_reads_that_all_have_one_name_pair_in_order(read):
    assert [record[0] for record in read(named(*["x"] * 501), interleaved=True)] == ["x"] * 501 + [""]


def test_an_empty_text_leaves_the_last_one_alone(backend):
    staging = Staging(backend, 100)
    in_use = staging.take(10)
    in_use[:] = 1
    staging.take(0)
    staging.take(10)[:] = 2
    assert (in_use == 1).all()
