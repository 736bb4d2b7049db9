"""The tracing stage. A unit reads the records of one chunk of final hits again, for their alignments and titles."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from hpcsuite.framework.chunks import Chunk, ChunkIndex
from hpcsuite.framework.inputs import Inputs
from hpcsuite.framework.stage import Compute, Context, Stage, tile_bytes
from hpcsuite.result.ragged import Integers, fitting_runs
from hpcsuite.result.text import Texts
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.lcs.engine.tiles import COUNTS
from hpcsuite.workloads.lcs.hits import Rows
from hpcsuite.workloads.lcs.search import texts
from hpcsuite.workloads.lcs.search.finder import aligner_for
from hpcsuite.workloads.lcs.search.hits import HIT, SIDES, range_in_record, sites_of
from hpcsuite.workloads.lcs.search.letters import Letters
from hpcsuite.workloads.lcs.search.records import Block, RecordReader
from hpcsuite.workloads.lcs.search.scheme import Scheme
from hpcsuite.workloads.lcs.search.stages import merge

STAGE = "tracing"
_COPIED = ("query", "subject", "subject_length", "frame", "score", "evalue", "bit_score")
_BOUNDS = ("query_start", "query_end", "subject_start", "subject_end")
NUMBERS = {name: HIT[name].name for name in (*_COPIED, *_BOUNDS)} | dict.fromkeys((*COUNTS, "query_covered"), "int32")


def text_names(scheme: Scheme) -> list[str]:
    return ["subject_title", "cigar", *(f"{side}_sequence" for side in SIDES if scheme.settings.aligned_sequences)]


def row_type(scheme: Scheme) -> np.dtype[np.void]:
    """A row of the result. The field of a text is its size."""
    return np.dtype([*NUMBERS.items(), *((name, "i8") for name in text_names(scheme))])


def trace_stage(scheme: Scheme, inputs: Inputs, chunk_index: ChunkIndex, kept: Sequence[Block]) -> Stage:
    hit_refs, covered_refs = (chunk_index.find(merge.STAGE, kind) for kind in ("hits", "covered"))

    def start(context: Context) -> Compute:
        tracer = _Tracer(context, scheme, RecordReader(context, inputs, kept))

        def trace(unit: int) -> Iterator[Chunk]:
            rows, columns = tracer.rows_of(context.fetch(hit_refs[unit], HIT))
            rows["query_covered"] = context.fetch(covered_refs[unit], np.int64)
            yield from _chunks(rows, columns, tile_bytes(context.budget))

        return trace

    sizes = [chunk_ref.rows for chunk_ref in hit_refs]
    return Stage(STAGE, len(sizes), start, "hits", sizes.__getitem__, sum(sizes))


def _chunks(rows: Rows, columns: dict[str, Texts], max_bytes: int) -> Iterator[Chunk]:
    """Each chunk of rows has one chunk of each text."""
    starts = {name: starts_of(column.lengths) for name, column in columns.items()}
    for run in fitting_runs(rows.itemsize + np.sum([column.lengths for column in columns.values()], 0), max_bytes):
        yield Chunk("hits", rows[run.start : run.stop])
        for name, column in columns.items():
            yield Chunk(name, column.bytes[starts[name][run.start] : starts[name][run.stop]])


class _Tracer:
    def __init__(self, context: Context, scheme: Scheme, reader: RecordReader) -> None:
        self._context = context
        self._scheme = scheme
        self._reader = reader
        self._aligner = aligner_for(context, scheme)

    def rows_of(self, hits: Rows) -> tuple[Rows, dict[str, Texts]]:
        scheme = self._scheme
        rows = np.zeros(len(hits), row_type(scheme))
        for name in _COPIED:
            rows[name] = hits[name]
        for side in SIDES:
            rows[f"{side}_start"], rows[f"{side}_end"] = range_in_record(scheme, hits, side)

        done, parts = [], []
        for with_queries, queries, _, query in self._portions(hits["query_bytes"]):
            for with_both, subjects, titles, subject in self._portions(hits["subject_bytes"][with_queries]):
                self._context.check_stop()
                chosen = with_queries[with_both]
                sites = sites_of(scheme, hits.take(chosen), query[with_both], subject)
                counts, columns = self._aligned(sites, hits["frame"][chosen], (queries, subjects))
                for name in COUNTS:
                    rows[name][chosen] = counts[name]
                done.append(chosen)
                parts.append(columns | {"subject_title": texts.taken(self._context.backend, titles, subject)})

        order = np.argsort(np.concatenate(done))
        joined = {name: texts.joined([part[name] for part in parts]) for name in text_names(scheme)}
        columns = {name: texts.taken(self._context.backend, column, order) for name, column in joined.items()}
        for name, column in columns.items():
            rows[name] = column.lengths
        return rows, columns

    def _portions(self, byte_ranges: NDArray[np.int64]) -> Iterator[tuple[Integers, Letters, Texts, Integers]]:
        """Yields some of these rows, their distinct records with the titles, and each row's record among those."""
        begins, firsts, records = np.unique(byte_ranges[:, 0], return_index=True, return_inverse=True)
        distinct = byte_ranges[firsts]
        file_cuts = np.flatnonzero(np.diff(self._reader.file_of(begins), prepend=-1, append=-1)).tolist()
        for first, last in pairwise(file_cuts):
            for run in fitting_runs(np.diff(distinct[first:last])[:, 0], self._reader.subject_bytes):
                start, stop = first + run.start, first + run.stop
                rows = np.flatnonzero((records >= start) & (records < stop))
                yield rows, *self._reader.read_again(distinct[start:stop]), records[rows] - start

    def _aligned(self, sites: Rows, frame: Integers, records: Sequence[Letters]) -> tuple[Rows, dict[str, Texts]]:
        backend, scheme = self._context.backend, self._scheme
        sides = list(zip((scheme.query_frames, scheme.subject_frames), records, strict=True))
        queries, subjects = (frames.residues(backend, each) for frames, each in sides)
        counts, cigar_bytes = self._aligner.trace(queries, subjects, sites)
        columns = {"cigar": Texts(cigar_bytes, counts["cigar"].astype(np.int64))}
        if scheme.settings.aligned_sequences:
            # The query's reverse complement was aligned, but BLAST shows the subject's.
            is_turned = (frame < 0) & (scheme.program == "blastn")
            for side, absent, (frames, each) in zip(SIDES, "DI", sides, strict=True):
                letters = frames.letters(backend, each)
                begins = letters.starts[sites[side]] + sites[f"{side}_start"]
                columns[f"{side}_sequence"] = texts.aligned_letters(
                    backend, columns["cigar"], counts["alignment_length"], letters.codes, begins, absent, is_turned
                )
        return counts, columns
