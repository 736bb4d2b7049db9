"""The aligner against a plain dynamic programme, and on reads whose right answer is known by construction."""

from typing import NamedTuple

import numpy as np
import pytest

from hpcsuite.backend.cpu import CpuBackend
from hpcsuite.framework.timer import Timer
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.map.aligner.aligner import Aligner
from hpcsuite.workloads.map.aligner.insert_size import InsertModel, InsertSizes
from hpcsuite.workloads.map.aligner.options import Options, Scoring
from hpcsuite.workloads.map.index import fm_index
from hpcsuite.workloads.map.reads import Reads
from tests.workloads.map.genomes import index_of
from tests.workloads.mem.jobs import random_letters
from tests.workloads.mem.oracle import reverse_complement

SIZES = InsertSizes(mean=400, deviation=40, min=200, max=600)
INSERTS = InsertModel(distributions=[{0: SIZES}])


def mutated(random, bases, substitutions, insertions=0.0, deletions=0.0):
    draws, fresh = random.random((3, len(bases))), random_letters(random, 2 * len(bases))
    return "".join(
        (fresh[2 * k] if draws[0, k] < substitutions else base) * int(draws[1, k] >= deletions)
        + fresh[2 * k + 1] * int(draws[2, k] < insertions)
        for k, base in enumerate(bases)
    )


def changed(bases, *positions):
    return "".join("CGTA"["ACGT".index(base)] if k in positions else base for k, base in enumerate(bases))


def make_contigs():
    """The second has an exact and a near copy of the first's 1000 to 1300, then a family of 300 diverged repeats."""
    random = np.random.default_rng(0)
    first, element = random_letters(random, 60_000), random_letters(random, 300)
    first = first[:5000] + "CAAAAAAAAG" + first[5010:6000] + "NR" + first[6002:]
    copies = [first[1000:1300], changed(first[2000:2300], 100), changed(first[3000:3300], 80, 120)]
    copies += [mutated(random, element, 0.05) for _ in range(300)]
    return {"one": first, "two": "".join(random_letters(random, 100) + copy for copy in copies)}


CONTIGS = make_contigs()
ONE, TWO = CONTIGS.values()


class Record(NamedTuple):
    start: int
    is_reverse: int
    cigar: tuple
    score: int
    mapq: int
    is_proper: int


def batch_of(backend, reads, is_paired):
    """A read's name is its bases."""
    bases = backend.upload(np.frombuffer("".join(reads).encode(), np.uint8))
    starts = backend.upload(starts_of(list(map(len, reads))))
    return Reads(len(reads), is_paired, bases, starts, None, bases, starts)


def records_of(backend, index, reads, inserts=None, scratch_bytes=1 << 28, **options):
    """For each read. Positions count through both contigs."""
    aligner = Aligner(backend, index, scratch_bytes, Timer(), lambda: None, Options(**options))
    found = aligner.align(batch_of(backend, reads, inserts is not None), inserts or InsertModel())
    table, outcomes, cigars = (backend.download(array).copy() for array in (found.table, found.outcomes, found.cigars))

    def record(read, row, is_proper):
        start, _, _, is_reverse, begin, end, score, _, mapq, _, first, count = row.tolist()
        inner = [(int(word) >> 4, "MID"[word & 15]) for word in cigars[first : first + count]] or [(end - begin, "M")]
        cigar = tuple(part for part in [(begin, "S"), *inner, (len(read) - end, "S")] if part[0])
        return Record(start, is_reverse, cigar, score, mapq, is_proper)

    return [
        [record(read, row, is_proper) for row in rows[:count]]
        for read, rows, (count, is_proper, _, _) in zip(reads, table, outcomes, strict=True)
    ]


@pytest.fixture(scope="module")
def align(backend, tmp_path_factory):
    index = index_of(backend, tmp_path_factory.mktemp("genome"), CONTIGS)
    return lambda *arguments, **keys: records_of(backend, index, *arguments, **keys)


def text_of(record):
    return "".join(f"{length}{operation}" for length, operation in record.cigar)


def clipped(record):
    return sum(size for size, kind in record.cigar if kind == "S")


def score_of(read, record, mismatch=4, opening=6):
    read, row, column, total = reverse_complement(read) if record.is_reverse else read, 0, record.start, 0
    for length, operation in record.cigar:
        if operation == "M":
            pairs = zip(read[row : row + length], (ONE + TWO)[column : column + length], strict=True)
            total += sum(-1 if {a, b} - set("ACGT") else 1 if a == b else -mismatch for a, b in pairs)
        total -= (opening + min(length, 200)) * (operation in "ID")
        row, column = row + length * (operation != "D"), column + length * (operation in "MD")
    assert row == len(read)
    return total


def best_adjusted_score(read, window, match=1, mismatch=4, deletion=(6, 1), insertion=(6, 1), clip=5):
    """Of a local alignment, less `clip` for each clipped end."""
    bases, costs = np.frombuffer(window.encode(), np.uint8), deletion[1] * np.arange(len(window))
    best, inserting, found = np.full(len(window), -999), np.full(len(window), -999), -999
    for row, base in enumerate(read.encode()):
        diagonal = np.maximum(np.append(-999, best[:-1]), -clip * (row > 0)) + np.where(bases == base, match, -mismatch)
        inserting = np.maximum(best - insertion[0], inserting) - insertion[1]
        best = np.maximum(diagonal, inserting)
        best = np.maximum(best, np.append(-999, np.maximum.accumulate(best + costs)[:-1]) - costs - deletion[0])
        found = max(found, diagonal.max() - clip * (row + 1 < len(read)))
    return found


def adjusted_score(record, clip=5):
    return record.score - clip * sum(operation == "S" for _, operation in record.cigar)


def with_gaps(random, reference, at, length, gaps, max_gap):
    """A read with so many insertions or deletions, anywhere in it."""
    read = ""
    for size in np.diff([0, *np.sort(random.integers(1, length, gaps)), length]):
        read += reference[at : at + size]
        gap = int(random.integers(1, max_gap + 1))
        is_insertion = random.random() < 0.5
        read += random_letters(random, gap) * is_insertion
        at += size + gap * (not is_insertion)
    return read[:length]


@pytest.mark.parametrize(("length", "gaps", "max_gap"), [(150, 1, 12), (150, 1, 70), (250, 1, 100), (250, 3, 30)])
def test_no_shortcut_loses_a_gap(align, length, gaps, max_gap):
    random = np.random.default_rng(length + max_gap)
    starts = random.integers(10_000, 59_000, 200)
    reads = [mutated(random, with_gaps(random, ONE, at, length, gaps, max_gap), 0.005) for at in starts]
    for at, read, (record, *_) in zip(starts, reads, align(reads), strict=True):
        assert adjusted_score(record) == best_adjusted_score(read, ONE[at - 110 : at + length + 110]), (at, read)
        assert record.score == score_of(read, record)


def test_no_shortcut_loses_a_gap_in_a_short_tandem_repeat(backend, tmp_path):
    """There a gap near a read's end leaves only two or three mismatches, and may cost more edits than they are."""
    random = np.random.default_rng(5)
    units = [random_letters(random, size) for size in random.integers(1, 9, 300)]
    repeats = [mutated(random, unit * (30 // len(unit)), 0.05) for unit in units]
    loci = [random_letters(random, 150) + repeat + random_letters(random, 30) for repeat in repeats]
    reads = [
        (locus[:155] + (locus[155 + len(unit) :] if k % 2 else locus[155 - len(unit) :]))[
            50 : random.integers(160, 195)
        ]
        for k, (locus, unit) in enumerate(zip(loci, units, strict=True))
    ]
    for turn in (str, reverse_complement):
        index = index_of(backend, tmp_path, {"one": turn("".join(loci))})
        for read, locus, (record,) in zip(reads, loci, records_of(backend, index, reads), strict=True):
            assert adjusted_score(record) == best_adjusted_score(read, locus), read


@pytest.mark.slow
def test_given_scores_are_those_of_the_dynamic_programme(align):
    random = np.random.default_rng(6)
    starts = random.integers(10_000, 59_000, 200)
    reads = [mutated(random, with_gaps(random, ONE, at, 150, 1, 14), 0.02) for at in starts]
    scoring = Scoring(match=2, mismatch=5, gap_open=(9, 4), gap_extend=(1, 3))
    for at, read, (record, *_) in zip(starts, reads, align(reads, scoring=scoring), strict=True):
        expected = best_adjusted_score(read, ONE[at - 50 : at + 200], 2, 5, (9, 1), (4, 3), clip=10)
        assert adjusted_score(record, clip=10) == expected


def test_short_reads_get_the_best_alignment(align):
    random = np.random.default_rng(1)
    starts, lengths = random.integers(10_000, 59_000, 150), random.integers(60, 400, 150)
    reads = [mutated(random, ONE[at : at + size], 0.03, 0.004, 0.004) for at, size in zip(starts, lengths, strict=True)]
    reads = [read if k % 5 else read + random_letters(random, 20) for k, read in enumerate(reads)]
    given = [reverse_complement(read) if k % 2 else read for k, read in enumerate(reads)]
    for k, (record,) in enumerate(align(given)):
        assert record.is_reverse == k % 2 and record.score == score_of(given[k], record) and record.mapq >= 20
        clips = sum(operation == "S" for _, operation in record.cigar)
        assert record.score - 5 * clips == best_adjusted_score(
            reads[k], ONE[starts[k] - 30 : starts[k] + lengths[k] + 60]
        )


CASES = {
    "a gap goes leftmost": (ONE[4950:5004] + ONE[5006:5060], 4950, "51M2D57M"),
    "a long deletion": (ONE[8000:8075] + ONE[8100:8175], 8000, "M25D"),
    "a last mismatch is kept": (changed(ONE[9000:9100], 99), 9000, "100M"),
    "ambiguous bases": (ONE[5950:6030] + "N" + ONE[6031:6050], 5950, "100M"),
    "over a contig's end": (ONE[-90:] + TWO[:20], len(ONE) - 90, "90M20S"),
    "over a contig's start": (ONE[-20:] + TWO[:90], len(ONE), "20S90M"),
    "before the genome": ("ACGTACGTAC" + ONE[:50], 0, "10S50M"),
    "30 bases": (changed(ONE[7000:7030], 15), 7000, "30M"),
}


@pytest.mark.parametrize("name", CASES)
def test_known_alignments(align, name):
    read, start, cigar = CASES[name]
    (record,), (mirrored,) = align([read, reverse_complement(read)])
    assert record.start == start and cigar in text_of(record) and record.score == score_of(read, record)
    assert mirrored == record._replace(is_reverse=1)


def test_a_read_without_an_exact_seed_is_found_by_its_neighbours(align):
    ((record,),) = align([changed(ONE[7000:7060], 11, 23, 35, 47, 59)])
    assert record.start == 7000


def test_what_belongs_nowhere_is_unmapped(align):
    foreign = [random_letters(np.random.default_rng(size), size) for size in (1, 11, 150, 3000)]
    assert align(["", "N" * 100, *foreign]) == [[]] * 6


def test_mapq_rises_with_the_lead_over_the_suboptimal_hit(align):
    mapqs = [found[0].mapq for found in align([ONE[at + 50 : at + 200] for at in (1000, 2000, 3000, 4000)])]
    assert mapqs[0] == 0 and 0 < mapqs[1] < 20 <= mapqs[2] < mapqs[3] == 60


def test_reads_from_a_family_of_repeats(align):
    starts = 1300 + 400 * np.arange(300) + 70
    records = [found[0] for found in align([TWO[at : at + 150] for at in starts])]
    right = np.array([record.start for record in records]) == len(ONE) + starts
    assert right.mean() > 0.98 and all(
        record.mapq < 20 for record, is_right in zip(records, right, strict=True) if not is_right
    )


def test_a_mate_decides_between_copies_and_rescues_a_poor_read(align):
    poor = changed(ONE[20_300:20_400], *range(5, 100, 10))
    reads = [ONE[750:850], reverse_complement(ONE[1050:1150]), ONE[20_000:20_100], reverse_complement(poor + "ACGTA")]
    reads += [ONE[30_000:30_100], reverse_complement(ONE[40_000:40_100])]
    records = [found[0] for found in align(reads, INSERTS)]
    assert [record.start for record in records] == [750, 1050, 20_000, 20_300, 30_000, 40_000]
    assert [record.is_proper for record in records] == [1, 1, 1, 1, 0, 0] and records[1].mapq >= 20
    assert align(reads[3:4]) == [[]]


@pytest.mark.parametrize("orientation", range(4), ids=["FR", "RF", "FF", "RR"])
@pytest.mark.parametrize("is_turned", [False, True])
def test_mates_pair_and_are_rescued_in_the_librarys_orientation_alone(align, orientation, is_turned):
    left, right = ONE[20_000:20_100], changed(ONE[20_350:20_460], *range(5, 110, 10))
    turn = reverse_complement
    mates = [(left, turn(right)), (turn(left), right), (left, right), (right, left)][orientation]
    if is_turned:  # the same fragment from its other end
        mates = mates[::-1] if orientation < 2 else [turn(mate) for mate in mates[::-1]]
    for model in range(4):
        found = align(list(mates), InsertModel(distributions=[{model: SIZES}]))
        expected = [(20_000, 1), (20_350, 1)] if model == orientation else [(20_000, 0)]
        assert sorted((record.start, record.is_proper) for records in found for record in records) == expected


@pytest.mark.parametrize(("mean", "deviation"), [(6000, 1800), (35_000, 5000)])
def test_mates_are_rescued_in_a_library_of_wide_inserts(align, mean, deviation):
    inserts = InsertModel(distributions=[{0: InsertSizes.normal(mean, deviation)}])
    for size in (mean - 3 * deviation, mean, mean + 3 * deviation):
        at = 7000 + size - 110
        poor = reverse_complement(changed(ONE[at : at + 110], *range(5, 110, 10)))
        found = align([ONE[7000:7100], poor], inserts)
        assert [(record.start, record.is_proper) for (record,) in found] == [(7000, 1), (at, 1)]
        assert align([poor]) == [[]]


def test_one_base_between_two_copies_gives_a_pair_a_mapq_that_callers_keep(align):
    records = [found[0] for found in align([ONE[2000:2150], reverse_complement(ONE[2150:2300])], INSERTS)]
    assert [record.start for record in records] == [2000, 2150]
    assert all(20 <= record.mapq < 30 for record in records)


@pytest.mark.parametrize("size", [19, 20, 21, 25, 29, 45, 100])
def test_pairs_that_read_through_their_insert(align, size):
    adapters = "AGATCGGAAGAGCACACGTCTGAACTCCAGTCAC" + "G" * 150, "AGATCGGAAGAGCGTCGTGTAGGGAAAGAGTGT" + "G" * 150
    for at in range(20_000, 21_000, 100):
        insert = ONE[at : at + size]
        found = align([(insert + adapters[0])[:150], (reverse_complement(insert) + adapters[1])[:150]], INSERTS)
        assert [[record.is_proper for record in records] for records in found] == [[1] * (size >= 20)] * 2
        assert size < 20 or found[0][0].start == at


@pytest.mark.parametrize(("first", "second"), [(90, 60), (3000, 2000)])
def test_a_split_read_has_a_supplementary_record(align, first, second):
    ((primary, other),) = align([ONE[10_000 : 10_000 + first] + reverse_complement(ONE[40_000 : 40_000 + second])])
    assert (primary.start, primary.is_reverse, other.start, other.is_reverse) == (10_000, 0, 40_000, 1)
    assert primary.mapq == other.mapq == 60


@pytest.mark.parametrize("length", [501, 4000, 50_000])
def test_long_noisy_reads(align, length):
    read = mutated(np.random.default_rng(length), ONE[8000 : 8000 + length], 0.02, 0.08, 0.04)
    ((record,),) = align([reverse_complement(read)])
    assert abs(record.start - 8000) < 30 and clipped(record) < 60
    assert record.score == score_of(reverse_complement(read), record, 2, 2) and record.mapq == 60


@pytest.mark.parametrize("is_reverse", [False, True])
@pytest.mark.parametrize(("changes", "dropped"), [(0, 0), (10, 0), (50, 0), (120, 1)])
def test_myers_drops_only_a_long_reads_distant_suboptimal_chains(backend, tmp_path, is_reverse, changes, dropped):
    """The copy has a known number of substitutions. With 46 tiles, the margin is 76."""
    read = ONE[10_000:16_000]
    copy = changed(read, *range(200, 200 + 40 * changes, 40))
    index = index_of(backend, tmp_path, {"one": ONE, "two": reverse_complement(copy) if is_reverse else copy})
    aligner = Aligner(backend, index, 1 << 28, Timer(), lambda: None, Options())
    aligner.align(batch_of(backend, [read], is_paired=False), InsertModel())
    assert (aligner.tally["candidates, many edits"], aligner.tally["candidates, wide band"]) == (dropped, 2 - dropped)
    ((record,),) = records_of(backend, index, [read])
    assert record.mapq == (60 if changes else 0)


def with_seeds_only_at(bases, begins, size):
    """Every tenth base is changed, but for stretches of this size."""
    spared = {begin + k for begin in begins for k in range(size)}
    edges = {edge for begin in begins for edge in (begin - 1, begin + size)}
    return changed(bases, *(set(range(0, len(bases), 10)) | edges) - spared)


def test_a_noisy_end_of_a_long_read_gets_dense_seeds(align):
    # Seeds that lie side by side seldom fit in such short stretches.
    end = with_seeds_only_at(ONE[12_000:15_000], range(100, 3000, 400), 14)
    ((record,),) = align([ONE[10_000:12_000] + end])
    assert record.start == 10_000 and clipped(record) < 20


@pytest.mark.parametrize(("size", "inserted"), [(1000, 2), (600, 6)])
def test_a_chain_holds_where_seeds_are_few_and_drift_apart(align, size, inserted):
    read = ONE[10_000:12_000]
    for at in range(12_000, 16_000, size + 20):
        noisy = with_seeds_only_at(ONE[at : at + size], [], 0)
        read += "".join(noisy[k : k + 20] + "N" * inserted for k in range(0, size, 20)) + ONE[at + size :][:20]
    ((record,),) = align([read])
    assert record.start == 10_000 and clipped(record) == 0


@pytest.mark.parametrize("size", [30, 45, 50, 64, 190, 300, 1000, 5000])
def test_a_long_read_keeps_a_gap_whole(align, size):
    deleted = ONE[10_000:12_000] + ONE[12_000 + size : 14_000 + size]
    inserted = ONE[10_000:12_000] + random_letters(np.random.default_rng(size), size) + ONE[12_000:14_000]
    for read, kind in ((deleted, "D"), (inserted, "I")):
        ((record,),) = align([read])
        assert [operation for _, operation in record.cigar] == ["M", kind, "M"] and record.cigar[1][0] == size
        assert record.score == score_of(read, record, 2, 2)


@pytest.mark.parametrize("errors", [0.005, 0.02])
@pytest.mark.parametrize("size", [50, 200, 1000])
@pytest.mark.parametrize("kind", "DI")
def test_errors_beside_a_long_gap_do_not_break_it(align, kind, size, errors):
    random, reads = np.random.default_rng(size), []
    for at in range(10_000, 50_000, 2000):
        rest = ONE[at + size :][:700] if kind == "D" else random_letters(random, size) + ONE[at:][:700]
        reads.append(mutated(random, ONE[at - 700 : at] + rest, *[errors] * 3))
    for read, (record,) in zip(reads, align(reads), strict=True):
        ((length, operation),) = [part for part in record.cigar if part[0] >= 10 and part[1] in "ID"]
        assert operation == kind and abs(length - size) <= 4 + size // 40
        assert abs(record.score - score_of(read, record, 2, 2)) <= (size >= 200)  # where the gap's cost is capped


@pytest.mark.parametrize(("size", "rest"), [(20_000, 2000), (150, 100), (3000, 150)])
def test_a_gap_that_is_too_long_or_too_dear_splits_a_long_read(align, size, rest):
    ((primary, other),) = align([ONE[10_000:14_000] + ONE[14_000 + size :][:rest]])
    assert primary.start == 10_000 and abs(other.start - 14_000 - size) < 10 and other.score >= rest


@pytest.mark.parametrize(("size", "errors"), [(200, 0), (1400, 0), (5000, 0), (500, 0.04)])
@pytest.mark.parametrize("is_inverted", [False, True])
def test_a_long_read_is_cut_at_what_does_not_belong(align, size, errors, is_inverted):
    random = np.random.default_rng(size)
    middle = reverse_complement(ONE[12_000:][:size]) if is_inverted else random_letters(random, size)
    (records,) = align([mutated(random, ONE[10_000:12_000] + middle + ONE[12_000 + size :][:2000], *[errors] * 3)])
    expected = [(10_000, 0), *[(12_000, 1)] * is_inverted, (12_000 + size, 0)]
    assert len(records) == len(expected)
    for record, (start, is_reverse) in zip(sorted(records), expected, strict=True):
        assert abs(record.start - start) < 40 and record.is_reverse == is_reverse and record.mapq >= 50


@pytest.mark.parametrize(("size", "errors"), [(60, 0), (100, 0.002), (100, 0.015), (200, 0.04)])
def test_a_short_inversion_in_a_long_read_gets_its_own_record(align, size, errors):
    random, places = np.random.default_rng(size), range(10_000, 50_000, 2000)
    reads = [ONE[at - 700 : at] + reverse_complement(ONE[at:][:size]) + ONE[at + size :][:700] for at in places]
    found = align([mutated(random, read, *[errors] * 3) for read in reads])
    split = [(at, records) for at, records in zip(places, found, strict=True) if len(records) == 3]
    assert len(split) >= 18  # of 20; one is nearly a palindrome
    for at, records in split:
        assert [record.is_reverse for record in sorted(records)] == [0, 1, 0]
        assert np.allclose(sorted(record.start for record in records), [at - 700, at, at + size], rtol=0, atol=30)


@pytest.mark.parametrize(("unit", "divergence"), [(2, 0.005), (5, 0), (6, 0.005), (171, 0)])
def test_reads_in_and_across_a_tandem_array(backend, tmp_path, unit, divergence):
    random = np.random.default_rng(unit)
    array = mutated(random, (ONE[700 : 700 + unit - 2] + "CA") * (6000 // unit), divergence)
    index = index_of(backend, tmp_path, {"one": (whole := ONE[:700] + array + ONE[2000:2700])})
    for read in (whole, whole[:3000], whole[3000:]):
        read = mutated(random, read, 0.002)
        ((record,),) = records_of(backend, index, [read])
        assert (text_of(record), record.mapq) == (f"{len(read)}M", 60)
    if not divergence and unit < 10:
        assert all(found[0].mapq < 20 for found in records_of(backend, index, [array[:1000], array[:150]]))


def test_a_read_error_does_not_single_out_one_of_many_copies(backend, tmp_path):
    array = "ACGGT" * 300
    index = index_of(backend, tmp_path, {"one": ONE[:700] + "C" + array + ONE[2000:2700]})
    ((record,),) = records_of(backend, index, ["ACGGC" + array[:145]])
    assert record.mapq < 20


def test_records_depend_on_neither_batch_nor_memory_nor_back_end(align, tmp_path):
    random, reads = np.random.default_rng(3), []
    for at in random.integers(len(TWO) - 3000, size=150):
        size = int(random.choice([36, 100, 150, 150, 700]))
        reads += [
            mutated(random, mate, 0.03, 0.003, 0.003)
            for mate in (TWO[at : at + size], reverse_complement(TWO[at + 250 : at + 400]))
        ]
    host = CpuBackend(threads=1)
    expected = records_of(host, index_of(host, tmp_path, CONTIGS), reads, INSERTS)
    assert align(reads, INSERTS) == expected
    assert align(reads[:100], INSERTS, scratch_bytes=20_000) + align(reads[100:], INSERTS) == expected


def test_an_index_in_parts_gives_the_same_loci(align, backend, tmp_path, monkeypatch):
    random = np.random.default_rng(4)
    starts = range(7000, len(ONE) - 1500, 97)
    reads = [mutated(random, ONE[at : at + (1500 if at % 5 == 0 else 150)], 0.02, 0.002, 0.002) for at in starts]
    reads += [ONE[at + 50 : at + 200] for at in (1000, 2000, 3000)]  # with copies in another part
    monkeypatch.setattr(fm_index, "MAX_PART", 30_000)
    monkeypatch.setattr(fm_index, "PART_OVERLAP", 3200)
    index = index_of(backend, tmp_path, CONTIGS)
    assert len(index.parts) == 7
    assert records_of(backend, index, reads) == align(reads)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"min_seed": 8, "all_hits": True, "five_prime_primary": True},
        {"min_seed": 250},
        pytest.param({"scoring": Scoring(gap_open=(0,), clip=0, min_score=0, mismatch=1)}, marks=pytest.mark.slow),
        pytest.param(
            {"scoring": Scoring(match=10, mismatch=1000, gap_extend=(1000,), clip=1000)}, marks=pytest.mark.slow
        ),
    ],
)
def test_odd_reads_get_records_that_lie_within_read_and_contig(backend, tmp_path, options):
    random = np.random.default_rng(7)
    contigs = ["A", ONE[:17], ONE[20:60], "CA" * 200, ONE[100:1500], "A" * 300 + "N" * 50, ONE[300:700], TWO[:9000]]
    whole, starts = "".join(contigs), starts_of(list(map(len, contigs)))
    index = index_of(backend, tmp_path, {f"c{number}": bases for number, bases in enumerate(contigs)})
    reads = []
    for length in random.choice([1, 15, 16, 17, 31, 32, 33, 64, 150, 499, 500, 501], 400):
        at = max(0, random.choice([*starts[:-1], 800, 5000]) + random.integers(-60, 60))
        read = mutated(random, with_gaps(random, whole, at, max(2, length), random.integers(4), 60), 0.02)[:length]
        reads.append(random.choice([read, reverse_complement(read), read.replace("GA", "GN")]))
    found = records_of(backend, index, reads, INSERTS, **options)
    assert sum(map(bool, found)) > (0 if options.get("min_seed") == 250 else 50)
    for read, records in zip(reads, found, strict=True):
        for record in records:
            end = record.start + sum(size for size, kind in record.cigar if kind in "MD")
            assert sum(size for size, kind in record.cigar if kind != "D") == len(read)
            assert starts.searchsorted(record.start, "right") == starts.searchsorted(end - 1, "right") < len(starts)
            assert 0 <= record.mapq <= 60 and record.score > 0
