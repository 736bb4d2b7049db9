import gzip
import os

import h5py
import pytest

from hpcsuite.cli.main import execute, parse_arguments
from hpcsuite.errors import HpcsuiteError, InputError
from tests.launching import assert_refused, command, finish, hpcsuite, started
from tests.workloads.lcs.output.results import search


@pytest.fixture
def run(monkeypatch, tmp_path):
    """In this process, and with the tables alone of the workload."""
    monkeypatch.chdir(tmp_path)
    return lambda *words: execute(parse_arguments(["export", *map(str, words)]))


@pytest.mark.parametrize("words", [[], ["-o", "-"], ["-o", "/dev/stdout"]])
def test_the_first_format_goes_to_the_standard_output(run, capfdbinary, words):
    run(search().write("out.h5"), *words)
    assert capfdbinary.readouterr() == (search().tsv(), b"")


def test_an_older_table_is_replaced_through_its_link(run, tmp_path):
    (tmp_path / "old").write_text("old")
    (tmp_path / "old").chmod(0o640)
    (tmp_path / "link").symlink_to("old")
    run(search().write("out.h5"), "--format", "blast", "-o", "link")
    assert (tmp_path / "old").read_bytes() == search().blast() and (tmp_path / "old").stat().st_mode & 0o777 == 0o640
    assert sorted(file.name for file in tmp_path.iterdir()) == ["link", "old", "out.h5"]


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["-o", "new.h5"], "no .h5 format"),
        (["-o", "out.h5"], "is a result"),
        (["--format", "tsv", "-o", "hits.paf"], "no .paf format"),
        (["-o", "hits.featureXML"], "no .featurexml format"),
        (["--format", "tsv", "-o", "hits.xlsx"], "no .xlsx format"),
        (["--format", "tsv", "-o", "other.h5"], "is a result"),
        (["-o", "db.fa"], "is an input"),
        (["-o", "job.yaml"], "is a job"),
        (["-o", "hits.csv"], "no .csv format; .* --format tsv or blast"),
        (["-o", "out.snps"], "no .snps format"),
        (["-o", "hits.png"], "no .png format"),
        (["-o", "hits.csv.gz"], "no .csv format"),
        (["-o", "hits.tsv.xz"], "no .xz format"),
        (["-o", "hits.xlsx"], "no .xlsx format"),
        (["-o", "absent/hits.tsv"], "absent/hits.tsv: cannot be written"),
        (["-o", "."], "not a plain file"),
        (["--format", "sam"], "tsv or blast"),
        (["--format", "blast", "-o", "hits.tsv"], "alignments: true"),
    ],
)
def test_a_refusal_changes_no_file(run, tmp_path, words, phrase):
    (tmp_path / "db.fa").write_text(">a\nACGT\n")
    (tmp_path / "job.yaml").write_text("# mine\nworkload: lcs\n")
    for name in ("out.h5", "other.h5"):
        search(alignments=False).write(name, job=f"database: [{tmp_path}/gone.fa, {tmp_path}/db.fa]")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(InputError, match=phrase):
        run("out.h5", *words)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize("words", [["-o", "hits.tsv"], ["-o", "hits.txt"], ["--format", "tsv", "-o", "hits.csv"]])
def test_a_name_that_promises_no_other_format_is_taken(run, tmp_path, capsys, words):
    run(search().write("out.h5"), *words)
    assert (tmp_path / words[-1]).read_bytes() == search().tsv()
    assert capsys.readouterr() == ("", f"wrote {words[-1]}\n")


@pytest.mark.parametrize(("name", "form"), [("hits.tsv.gz", "tsv"), ("hits.blast.GZ", "blast"), ("hits.gz", "tsv")])
def test_a_name_that_ends_in_gz_gets_the_format_before_it_in_gzip(run, tmp_path, name, form):
    run(search().write("out.h5"), "-o", name)
    assert gzip.decompress((tmp_path / name).read_bytes()) == getattr(search(), form)()


@pytest.mark.parametrize("dataset", ["hits/subject", "hits/cigar/offsets"])
def test_a_damaged_result_leaves_no_table(run, tmp_path, dataset):
    with h5py.File(search().write("out.h5"), "r+") as file:
        file["lcs"][dataset][30] = 10**12
    with pytest.raises(InputError, match="damaged"):
        run("out.h5", "-o", "hits.tsv")
    assert [file.name for file in tmp_path.iterdir()] == ["out.h5"]


def test_a_full_disk_is_the_machine_s_fault(run):
    with pytest.raises(HpcsuiteError, match="No space left") as raised:
        run(search().write("out.h5"), "-o", "/dev/full")
    assert raised.value.exit_code == 1


def test_a_closed_pipe_ends_quietly(tmp_path):
    with started(command("export", search(20_000).write(tmp_path / "out.h5"))) as process:
        assert os.read(process.stdout.fileno(), 6) == b"query\t"
        process.stdout.close()
        done = finish(process)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_form_factor_has_no_table(tmp_path):
    with h5py.File(tmp_path / "out.h5", "w") as file:
        file.attrs.update(format_version=1, workload="formfactor")
    assert_refused(hpcsuite("export", tmp_path / "out.h5"), 2, "formfactor results have no table")
