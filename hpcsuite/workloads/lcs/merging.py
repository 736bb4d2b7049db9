"""The merge stage: a unit ranks the hits of one batch of queries across all the shards."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hpcsuite.errors import InputError
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.contract import Context, Stage, piece_bytes
from hpcsuite.workloads.lcs import searching
from hpcsuite.workloads.lcs.engine.blocks import Integers
from hpcsuite.workloads.lcs.hits import RECORD, Rows, first_of_each_query, hit_type
from hpcsuite.workloads.lcs.plan import Cuts
from hpcsuite.workloads.lcs.task import Task
from hpcsuite.workloads.parcels import Catalog, Parcel, Ticket

STAGE = "merging"
_CELLS_TO_ALIGN_AT_ONCE = 2e10


@dataclass(frozen=True)
class Census:
    """What the search found of the inputs."""

    first_queries: Integers
    """Of each batch, and then their number."""
    first_subjects: Integers
    query_letters: int
    database_letters: int

    @classmethod
    def of(cls, task: Task, cuts: Cuts, catalog: Catalog) -> "Census":
        def count(kind: str, units: Sequence[int]) -> tuple[Integers, int]:
            per_unit = [catalog.tickets(searching.STAGE, kind, [unit]) for unit in units]
            rows = np.array([sum(ticket.rows for ticket in tickets) for tickets in per_unit])
            return starts_of(rows), sum(ticket.notes["letters"] for tickets in per_unit for ticket in tickets)

        first_queries, query_letters = count("queries", range(0, len(cuts), len(cuts.shards)))
        first_subjects, database_letters = count("subjects", cuts.units_of(0))
        for firsts, path in ((first_queries, task.settings.queries), (first_subjects, task.settings.database[0])):
            if firsts[-1] == 0:
                raise InputError(f"{path}: holds no sequences")
        return cls(first_queries, first_subjects, query_letters, database_letters)


@dataclass(frozen=True)
class Merging:
    task: Task
    cuts: Cuts
    catalog: Catalog
    census: Census

    @property
    def dtype(self) -> np.dtype[np.void]:
        return hit_type(self.task.settings.alignments, self.task.statistics is not None)

    def stage(self) -> Stage:
        counts = np.diff(self.census.first_queries).tolist()
        return Stage(
            STAGE,
            len(counts),
            lambda context: lambda batch: self._merge(context, batch),
            "queries",
            counts.__getitem__,
            sum(counts),
        )

    def _merge(self, context: Context, batch: int) -> Iterator[Parcel]:
        units, candidates = self.cuts.units_of(batch), self.task.settings.candidates
        records = [
            context.fetch(ticket, RECORD) for ticket in self.catalog.tickets(searching.STAGE, "queries", units[:1])
        ]
        lengths = np.concatenate([np.empty(0, RECORD), *records])["length"]
        sources = [
            (ticket, int(first))
            for unit, first in zip(units, self.census.first_subjects, strict=False)
            for ticket in self.catalog.tickets(searching.STAGE, "hits", [unit])
        ]
        column, count = ("lcs_length", candidates) if candidates else ("score", self.task.top)
        dtype = hit_type(self.task.settings.alignments)
        room = max(1, min(context.budget // 16 // dtype.itemsize, 1 << 23))
        spans = self._spans(context, [ticket for ticket, _ in sources], len(lengths), count, room)

        for span in range(spans.shape[1] - 1):
            parts, waiting = [np.empty(0, dtype)], 0
            for (ticket, first_subject), (start, stop) in zip(sources, spans[:, span : span + 2].tolist(), strict=True):
                if start < stop:
                    parts.append(context.fetch(ticket, dtype, start, stop))
                    parts[-1]["subject"] += first_subject
                    waiting += stop - start
                if waiting > max(room, len(parts[0])):
                    parts, waiting = [first_of_each_query(np.concatenate(parts), column, count)], 0
            hits = first_of_each_query(np.concatenate(parts), column, count)
            if candidates:
                hits = first_of_each_query(hits, "score", self.task.top)
            hits = self._finished(hits, lengths[hits["query"]])
            hits["query"] += self.census.first_queries[batch]
            yield from self._parcels(hits, context.budget)
            context.check_stop()

    def _spans(self, context: Context, tickets: Sequence[Ticket], queries: int, count: int, room: int) -> Integers:
        """[ticket, span + 1]: cuts each parcel between the same queries, so that a span's best hits fit the room."""
        if min(sum(ticket.rows for ticket in tickets), queries * count) <= room:
            return np.array([(0, ticket.rows) for ticket in tickets], np.int64).reshape(-1, 2)
        dtype = hit_type(self.task.settings.alignments)
        per_query = sum(np.bincount(context.fetch(ticket, dtype)["query"], minlength=queries) for ticket in tickets)
        spans = starts_of(np.minimum(per_query, count))[:-1] // room
        firsts = np.append(np.flatnonzero(np.diff(spans, prepend=-1)), queries)
        return np.array([context.fetch(ticket, dtype)["query"].searchsorted(firsts) for ticket in tickets])

    def _finished(self, hits: Rows, query_lengths: Integers) -> Rows:
        settings, statistics = self.task.settings, self.task.statistics
        kept = np.ones(len(hits), bool) if settings.min_score is None else hits["score"] >= settings.min_score
        if statistics:
            plain, hits = hits, np.empty(len(hits), self.dtype)
            hits[list(plain.dtype.names or ())] = plain
            hits["bit_score"] = statistics.bit_scores(hits["score"])
            hits["evalue"] = statistics.evalues(hits["score"], query_lengths, self.census.database_letters)
            if settings.max_evalue:
                kept &= hits["evalue"] <= settings.max_evalue
        return hits if kept.all() else hits[kept]

    def _parcels(self, hits: Rows, budget: int) -> Iterator[Parcel]:
        """Each parcel is also a unit of aligning."""
        share = np.full(len(hits), hits.itemsize / piece_bytes(budget))
        if self.task.settings.alignments:
            query, subject = (np.diff(hits[name])[:, 0].astype(float) for name in ("query_bytes", "subject_bytes"))
            share += (100 + query + subject) / piece_bytes(budget) + query * subject / _CELLS_TO_ALIGN_AT_ONCE
        firsts = np.flatnonzero(np.diff((np.cumsum(share) - share).astype(np.int64), prepend=-1))
        yield from (Parcel("hits", part) for part in np.split(hits, firsts[1:]) if len(part))
