"""`hpcsuite nucmer` and the result of a job that aligns, against the tools that read them."""

import gzip
import re
import shlex
import subprocess
from itertools import compress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import hpcsuite
from hpcsuite.cli.main import execute, parse_arguments
from hpcsuite.errors import InputError
from hpcsuite.job import load_job, to_yaml
from hpcsuite.workloads.mem.output import delta_paths
from hpcsuite.workloads.mem.settings import Alignment, NucmerSettings
from tests import launching
from tests.workloads.mem.jobs import random_letters
from tests.workloads.mem.output.formats import from_delta, from_paf, from_sam, reverse_complement, sam_records
from tests.workloads.mem.peers import assert_same_text, output_of, read_fasta, write_fasta


def mutated(random, letters):
    parts, at = [], 0
    while at < len(letters):
        step = int(random.integers(25, 90))
        lost, gained = [(1, 1), (1, 1), (2, 2), (0, 1), (1, 0), (0, 5), (4, 0)][random.integers(7)]
        parts += [letters[at : at + step], random_letters(random, gained, "ACGT" * 9 + "NR")]
        at += step + lost
    return "".join(parts)


def case_in(folder, references, queries):
    files = write_fasta(folder / "r.fa", references), write_fasta(folder / "q.fa", queries)
    return SimpleNamespace(folder=folder, files=files, references=dict(references), queries=dict(queries))


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """An inversion, a translocation, a tandem duplication, a repeat, and records that align nowhere."""
    random = np.random.default_rng(5)
    first, second = random_letters(random, 24_000), random_letters(random, 6000)
    references = [
        ("z|1", first),
        ("empty", random_letters(random, 50)),
        ("a", second + mutated(random, first[500:1300])),
    ]
    long = first[:9000] + reverse_complement(first[9000:13_000]) + second[:3000] + first[13_000:17_000] + first[16_400:]
    queries = [("long;1", mutated(random, long)), ("alien", random_letters(random, 300))]
    queries += [(f"c{k}", mutated(random, reverse_complement(second[3000 + 600 * k :][:650]))) for k in range(5)]
    return case_in(tmp_path_factory.mktemp("nucmer"), references, queries)


def command(*words):
    execute(parse_arguments(list(map(str, words))))


def written(case, name, *flags):
    command("nucmer", "--maxmatch", *flags, case.folder / name, *case.files)
    return (case.folder / name).read_text()


def run_job(case, backend_name, memory):
    job = {"workload": "mem", "reference": str(case.files[0]), "queries": str(case.files[1]), "align": True}
    (case.folder / "job.yaml").write_text(to_yaml(job | {"matches": "all"}))
    command("run", case.folder / "job.yaml", "--backend", backend_name, "--memory", memory)
    return case.folder / "job.h5"


def exported(result, name):
    command("export", result, "-o", result.with_name(name))
    return result.with_name(name).read_text()


@pytest.fixture(scope="module")
def delta(case):
    written(case, "x.delta", "--backend", "cpu", "-o", "--delta")
    return case.folder / "x.delta"


@pytest.fixture(scope="module")
def alignments(case, delta):
    found, errors = from_delta(delta.read_text(), case.references, case.queries)
    assert errors == [each.edits for each in found] and {each.strand for each in found} == {1, -1} and len(found) > 9
    return found


@pytest.fixture(scope="module")
def result(case, backend_name):
    return run_job(case, backend_name, "1M")


def test_paf_and_sam_hold_the_alignments_of_the_delta_file(case, alignments, backend_name, peer_program):
    small = "--backend", backend_name, "--memory", "1M"
    assert from_paf(written(case, "x.paf", *small, "--paf"), case.references, case.queries) == alignments
    sam = written(case, "x.sam", *small, "--sam-long")
    assert from_sam(sam, case.queries) == alignments
    primaries = [query for query, flag, *_ in sam_records(sam) if not int(flag) & 0x900]
    assert primaries == [name for name in case.queries if name != "alien"]
    done = subprocess.run(
        [peer_program("samtools"), "calmd", case.folder / "x.sam", case.files[0]], capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")  # it warns of a wrong NM or MD
    assert sam_records(done.stdout.decode()) == sam_records(sam)


def test_the_exports_are_what_the_command_writes(case, delta, alignments, result, peer_program):
    assert_same_text(exported(result, "e.delta"), delta.read_text())
    assert from_paf(exported(result, "e.paf"), case.references, case.queries) == alignments
    assert from_sam(exported(result, "e.sam"), case.queries) == alignments
    assert output_of(peer_program("samtools"), "view", "-c", result.with_name("e.sam")) == f"{len(alignments)}\n"
    assert delta.with_suffix(".coords").read_text() == output_of(peer_program("show-coords"), "-r", delta)


def check_against_dnadiff(case, result, peer_program):
    """Returns the numbers of one-to-one alignments and of variants' bases."""
    loaded = hpcsuite.load(result)
    whole, ours = (
        from_delta(exported(result, name), case.references, case.queries)[0] for name in ("d.delta", "d.1delta")
    )
    output_of(peer_program("dnadiff"), "-d", result.with_name("d.delta"), "-p", "theirs", cwd=case.folder)
    theirs = from_delta((case.folder / "theirs.1delta").read_text(), case.references, case.queries)[0]
    # delta-filter draws lots among equal places.
    assert all(loaded["alignments/mapq"][whole.index(each)] == 0 for each in set(ours) ^ set(theirs))
    assert ours == list(compress(whole, loaded["alignments/one_to_one"]))
    chosen = result.with_name("d.1delta")
    assert_same_text(exported(result, "d.1coords"), output_of(peer_program("show-coords"), "-rclTH", chosen))

    found = list(bases_of_variants(loaded))
    lines = [line.split("\t") for line in output_of(peer_program("show-snps"), "-rlTHC", chosen).splitlines()]
    expected = {(line[10], int(line[0]), line[1], line[2], int(line[3]), line[11]) for line in lines}
    assert set(found) <= expected and len(set(found)) == len(found)
    # An indel that reaches into an overlap is left out whole.
    assert all("." in each[2:4] for each in expected - set(found)) and len(found) > 0.995 * len(expected)
    places = list(zip(loaded["variants/reference"], loaded["variants/reference_start"], strict=True))
    assert places == sorted(places)

    summary = loaded.attributes("summary")
    lines = map(str.split, reversed((case.folder / "theirs.report").read_text().splitlines()))
    report = {line[0]: line[1:] for line in lines if line}
    assert (summary["snps"], summary["one_to_one"]) == (sum("." not in each[2:4] for each in expected), len(ours))
    assert 100 * summary["identity"] == pytest.approx(float(report["AvgIdentity"][0]), abs=0.011)
    for side, total, aligned in zip(("reference", "query"), report["TotalBases"], report["AlignedBases"], strict=True):
        assert summary[f"{side}_bases"] == int(total)
        assert summary[f"{side}_aligned_bases"] == pytest.approx(int(aligned.partition("(")[0]), rel=1e-3)
    return len(ours), len(found)


def bases_of_variants(result):
    """Yields the rows of show-snps, which has one for each base."""
    references, queries = result["references/name"], result["queries/name"]
    names = ("reference", "query", "strand", "reference_start", "query_start", "reference_allele", "query_allele")
    for reference, query, strand, start, at, lost, gained in zip(
        *(result[f"variants/{n}"] for n in names), strict=True
    ):
        for k, (old, new) in enumerate(zip(lost or "." * len(gained), gained or "." * len(lost), strict=True)):
            on_query = (at + k + 1 if strand > 0 else at + len(gained) - k) if gained else at
            yield references[reference], start + k + 1 if lost else start, old, new, on_query, queries[query]


def test_the_result_is_what_dnadiff_finds(case, result, peer_program):
    one_to_one, bases = check_against_dnadiff(case, result, peer_program)
    assert 5 < one_to_one < len(hpcsuite.load(result)["alignments/cigar"]) and bases > 500
    assert exported(result, "d.coords") == output_of(peer_program("show-coords"), "-rclTH", result.with_name("d.delta"))


@pytest.mark.slow
def test_the_result_for_a_draft_assembly_is_what_dnadiff_finds(genome, tmp_path, backend_name, peer_program):
    case = case_in(tmp_path, read_fasta(genome("G27.fasta.gz")), read_fasta(genome("SJM180_contigs.fasta.gz")))
    one_to_one, bases = check_against_dnadiff(case, run_job(case, backend_name, "1G"), peer_program)
    assert one_to_one > 100 and bases > 50_000


def test_ambiguous_letters_are_counted_as_nucmer_does(tmp_path, backend_name, peer_program):
    random = np.random.default_rng(7)
    letters = [random_letters(random, 150) for _ in range(8)]
    reference = "{}NNNNNN{}RYKM{}BVDHSW{}NN{}AC{}RY{}X{}".format(*letters)
    query = "{}NNNNNN{}RYKM{}BVDHSW{}AN{}NN{}YR{}X{}".format(*letters)
    case = case_in(tmp_path, [("r", reference)], [("forward", query), ("reverse", reverse_complement(query))])
    subprocess.run([peer_program("nucmer"), "-p", "peer", *case.files], cwd=tmp_path, check=True, capture_output=True)
    expected = (tmp_path / "peer.delta").read_text().splitlines()[2:]
    assert [line.split()[4:] for line in expected[1::3]] == [["5", "23", "0"]] * 2
    assert written(case, "x.delta", "--backend", backend_name, "--delta").splitlines()[2:] == expected

    result = run_job(case, backend_name, "100M")
    assert exported(result, "e.delta").splitlines()[2:] == expected
    assert exported(result, "e.coords") == output_of(peer_program("show-coords"), "-rclTH", tmp_path / "peer.delta")
    np.testing.assert_allclose(hpcsuite.load(result)["alignments/identity"], 1 - 5 / len(reference))


def test_the_indels_of_the_vcf_are_left_aligned(tmp_path, backend_name, peer_program):
    random = np.random.default_rng(3)
    reference = query = random_letters(random, 200)
    for number in range(40):
        unit, flank = random_letters(random, 1 + number % 5), random_letters(random, 200)
        reference += unit * 6 + flank
        query += unit * random.choice([4, 5, 7, 8]) + flank
    queries = [("forward", query[:4000]), ("reverse", reverse_complement(query[4000:]))]
    case = case_in(tmp_path, [("r", reference)], queries)
    ours = exported(run_job(case, backend_name, "1G"), "x.vcf")
    theirs = output_of(peer_program("bcftools"), "norm", "-c", "e", "-f", case.files[0], tmp_path / "x.vcf")
    ours, theirs = ([line.split("\t") for line in text.splitlines() if line[0] != "#"] for text in (ours, theirs))
    assert ours == theirs and len(ours) >= 39
    for _, _, _, _, alt, _, _, info, *_ in ours:
        name, start, strand = re.findall(r"=([^;]+)", info)
        found = dict(queries)[name][int(start) - 1 :][: len(alt) - 1]
        assert alt[1:] == (found if strand == "+" else reverse_complement(found))


def test_the_vcf_turns_the_reference_into_the_query(tmp_path, backend_name, peer_program):
    random = np.random.default_rng(2)
    reference = random_letters(random, 20_000)
    query = reference[:100] + re.sub("[NR]", "A", mutated(random, reference[100:-100])) + reference[-100:]
    case = case_in(tmp_path, [("r", reference)], [("q;=1", reverse_complement(query))])
    result = run_job(case, backend_name, "1G")
    assert "QNAME=q%3B%3D1;" in exported(result, "x.vcf")
    bcftools = peer_program("bcftools")
    output_of(bcftools, "norm", "-c", "e", "-f", case.files[0], tmp_path / "x.vcf")  # it checks each REF
    command("export", result, "-o", tmp_path / "x.vcf.gz")
    output_of(bcftools, "index", tmp_path / "x.vcf.gz")
    assert "".join(output_of(bcftools, "consensus", "-f", case.files[0], tmp_path / "x.vcf.gz").split()[1:]) == query


def test_genomes_with_nothing_in_common(tmp_path):
    random = np.random.default_rng(3)
    case = case_in(tmp_path, [("r", random_letters(random, 500))], [("q", random_letters(random, 500))])
    result = run_job(case, "cpu", "1G")
    assert exported(result, "e.delta") == written(case, "x.delta", "--delta") == "{} {}\nNUCMER\n".format(*case.files)
    assert exported(result, "e.paf") == exported(result, "e.coords") == written(case, "x.paf", "--paf") == ""
    assert exported(result, "e.vcf").endswith("query\n")
    assert hpcsuite.load(result).attributes("summary")["reference_aligned_bases"] == 0


def test_compressed_and_piped_inputs_are_copied_for_show_snps(case, delta, tmp_path, peer_program):
    (tmp_path / "r.fa.gz").write_bytes(gzip.compress(case.files[0].read_bytes(), 1))
    (tmp_path / "a b").mkdir()
    words = shlex.join(launching.command("nucmer", "--maxmatch", "../r.fa.gz", "-"))
    done = launching.launch(["sh", "-c", f"cat {shlex.quote(str(case.files[1]))} | {words}"], cwd=tmp_path / "a b")
    assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
    assert dict(read_fasta(tmp_path / "a b" / "out.delta.query.fa")) == case.queries
    snps = output_of(peer_program("show-snps"), "-H", "out.delta", cwd=tmp_path / "a b")
    assert_same_text(snps, output_of(peer_program("show-snps"), "-H", delta))


@pytest.mark.parametrize("examined", [1 << 24, 1 << 15])
@pytest.mark.parametrize(
    ("last", "is_plain"),
    [(b">U u\nacgtN\n", True), (b">b\r\nACGT\r\n", False), (b">b\nACGU\n", False), (b"> b\nACGT\n", False)],
)
def test_a_file_that_stops_being_plain_is_copied(tmp_path, monkeypatch, examined, last, is_plain):
    monkeypatch.setattr(delta_paths, "_EXAMINED_BYTES", examined)
    path = tmp_path / "joined.fa"
    path.write_bytes((b">a Ulva 1\n" + b"ACGT" * 10 + b"\n") * 2000 + last)
    assert (delta_paths.of_inputs(path, [path], tmp_path / "x.delta")[1].copy is None) == is_plain


def test_a_name_that_vcf_cannot_hold_is_refused(case, tmp_path):
    records = [("a,b", case.references["a"])]
    result = run_job(case_in(tmp_path, records, records), "cpu", "1G")
    with pytest.raises(InputError, match=r"the name of record 1 has one of .* which VCF forbids"):
        exported(result, "x.vcf")
    assert exported(result, "x.paf").startswith("a,b\t")


def test_a_killed_run_leaves_no_output_and_resumes_on_other_ranks(case, delta, tmp_path, backend_name):
    words = "nucmer", "--maxmatch", "--backend", backend_name, "-p", tmp_path / "k", *case.files
    assert launching.hpcsuite(*words, "--memory", "1M", faults=["die-formatting"]).returncode != 0
    assert not (tmp_path / "k.delta").exists()
    assert "resuming" in launching.succeed(*words, "--memory", "6M", ranks=3).stderr
    assert_same_text((tmp_path / "k.delta").read_text(), delta.read_text())


def test_an_index_is_saved_without_a_query_and_the_text_is_printed(case, delta, tmp_path, capfd):
    command("nucmer", "--save", tmp_path / "x", case.files[0])
    command("nucmer", "--maxmatch", "--load", tmp_path / "x", "--delta=/dev/stdout", *case.files)
    assert capfd.readouterr().out == delta.read_text()


def settings_of(case, words):
    arguments = parse_arguments(
        ["nucmer", *(str(dict(zip("RQ", case.files, strict=True)).get(w, w)) for w in words.split())]
    )
    return load_job(arguments.job).decode(NucmerSettings)


@pytest.mark.parametrize("flags", ["-p run.1", "--delta run.1", "--delta run.1.delta", "--paf run.1.paf"])
def test_the_coords_file_keeps_the_whole_name(case, flags):
    assert Path(settings_of(case, f"{flags} -o R Q").coords).name == "run.1.coords"


def test_the_defaults_are_those_of_nucmer(case):
    settings = settings_of(case, "R Q")
    assert (settings.min_length, settings.matches, settings.strands) == (20, "unique_in_reference", "both")
    assert (settings.alignment, Path(settings.output)) == (Alignment(), Path("out.delta").absolute())


@pytest.mark.parametrize(
    "words",
    [
        "-maxmatch -l 30 -c 100 -g 500 -b 50 -D 7 -d .2 -L 9 -r -noextend -nooptimize -nosimplify -p y -delta R Q",
        "--maxmatch -l30 -c100 -g500 -b50 -D7 -d0.2 -L9 -r --noextend --nooptimize --nosimplify --delta y.delta R Q",
        "R --minmatch=30 --mincluster 100 --maxgap=500 --breaklen=50 --diagdiff=7 --diagfactor=0.2 --minalign=9 -t 4 "
        "--reverse --maxmatch --extend --no-extend --nooptimize --nosimplify --nobanded --batch 99 -G --prefix=y -- Q",
    ],
)
def test_the_spellings_of_both_nucmers(case, words):
    settings = settings_of(case, words)
    assert (settings.min_length, settings.matches, settings.strands) == (30, "all", "reverse")
    assert (settings.reference, *settings.queries, Path(settings.output).name) == (*case.files, "y.delta")
    assert settings.alignment == Alignment(
        min_cluster=100, max_gap=500, break_length=50, diagonal_difference=7, diagonal_factor=0.2, min_alignment=9,
        extend=False, optimize=False, simplify=False,
    )  # fmt: skip


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--mum --maxmatch r.fa q.fa", "--mum and --maxmatch exclude each other"),
        ("-p a --paf b r.fa q.fa", "--prefix and --paf exclude each other"),
        ("-c --mum r.fa q.fa", "-c needs a value"),
        ("-c -5 r.fa q.fa", "--mincluster must be at least 0"),
        ("-l 2x r.fa q.fa", "--minmatch must be"),
        ("--max r.fa q.fa", "unknown flag '--max'"),
        ("--sam-long x.bam r.fa q.fa", "does not write .bam files"),
        ("--delta reference r.fa q.fa", "holds sequences"),
        ("--delta x.delta r.fa", "at least one query"),
        ("--sam-short x.sam twice.fa q.fa", "twice.fa: records 1 and 3 are both named 'a', which SAM forbids"),
        ("--sam-long x.sam r.fa long.fa", "long.fa: the name of record 1 has more than 254 letters"),
        ("r.fa empty.fa", "empty.fa: holds no sequences"),
        ("r.fa nameless.fa", "nameless.fa: record 2 has no name"),
        ("protein.fa protein.fa", "only nucleotides are aligned"),
    ],
)
def test_what_is_refused(tmp_path, monkeypatch, words, cause):
    files = dict.fromkeys(("r.fa", "q.fa", "reference"), ">a\nACGT\n")
    files |= {"twice.fa": ">a\nA\n>b\nC\n>a x\nG\n", "nameless.fa": ">a\nA\n>\nC\n", "protein.fa": ">p\nMEFILPQ\n"}
    files |= {"empty.fa": "", "long.fa": f">{'q' * 255}\nA\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=re.escape(cause)):
        command("nucmer", *words.split())
    assert {path.name: path.read_text() for path in tmp_path.iterdir() if path.is_file()} == files
