"""Finds the hits of a block of queries among blocks of subjects, and keeps those that may be among the best."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Backend
from hpcsuite.framework.stage import DeviceContext
from hpcsuite.numerics import Floats
from hpcsuite.result.ragged import Integers, joined_rows
from hpcsuite.sequences.device import fetch
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.lcs.engine.rows import pair_bounds, take, take_runs
from hpcsuite.workloads.lcs.hits import Rows, order_by, ranks_in_groups
from hpcsuite.workloads.lcs.residues import AMINO_ACIDS, MASKED, RANGES, SITE, Residues
from hpcsuite.workloads.lcs.scoring import composition
from hpcsuite.workloads.lcs.scoring.low_complexity import low_complexity
from hpcsuite.workloads.lcs.search.alignment.aligner import Aligner
from hpcsuite.workloads.lcs.search.anchors import ANCHOR
from hpcsuite.workloads.lcs.search.hits import (
    HIT,
    SIDES,
    among_lowest,
    beyond_zero,
    pair_numbers,
    range_in_record,
    ranked,
    sorted_in_pairs,
)
from hpcsuite.workloads.lcs.search.programs import TEXTS
from hpcsuite.workloads.lcs.search.records import Block
from hpcsuite.workloads.lcs.search.scheme import Scheme
from hpcsuite.workloads.lcs.search.seeding.seeder import Seeder
from hpcsuite.workloads.lcs.search.settings import limit_of

_BUDGET_FOR_A_LEAD = 1024
_MAX_LEADS = 1 << 23
_EVALUES_AT_ONCE = 1 << 15  # whose intermediate arrays stay in the cache
_MAX_THREADS = 8  # more would wait for the interpreter
_MAX_MASKED_SHARE = 0.3  # 4% of real proteins have more; at 0.5, some of their significant hits were lost


def aligner_for(context: DeviceContext, scheme: Scheme) -> Aligner:
    return Aligner(context.backend, scheme.weights, context.budget // 4, context.host())


def _masked(backend: Backend, queries: Residues, program: str) -> Residues:
    """Marks the low complexity, which starts no seed.

    blastp masks nothing, and so finds the relatives of a silk or a mucin. Such a query keeps all its seeds here too.
    """
    codes = low_complexity(backend, queries)
    if program == "blastp":
        on_host = backend.download(codes).copy()
        letters = on_host[: queries.starts[-1]]
        masked_counts = np.diff(starts_of(letters >= MASKED)[queries.starts])
        is_spared = masked_counts > _MAX_MASKED_SHARE * queries.lengths
        letters[np.repeat(is_spared, queries.lengths)] %= MASKED
        codes = backend.upload(on_host)
    return replace(queries, codes=codes)


class HitFinder:
    def __init__(self, context: DeviceContext, scheme: Scheme, aligner: Aligner, queries: Block) -> None:
        backend, settings = context.backend, scheme.settings
        self._context = context
        self._host = context.host()
        self._scheme = scheme
        self._aligner = aligner
        self._block = queries
        self._queries = scheme.query_frames.residues(backend, queries.records)
        self._min_scores = scheme.min_scores(self._queries.lengths)
        self._max_leads = min(context.budget // _BUDGET_FOR_A_LEAD, _MAX_LEADS)
        self._subjects_at_once = 1 << 62
        self._cutoffs = np.full(len(queries), settings.max_evalue)
        """For each query, an e-value that `top` subjects have reached."""
        self._seeder = None
        if settings.exact:
            self._subjects_at_once = max(1, self._max_leads // len(queries))
        else:
            masked = _masked(backend, self._queries, scheme.program) if settings.mask else self._queries
            self._seeder = Seeder(backend, masked, scheme.weights, context.budget // 4, self._is_reported)

    def hits_in(self, block: Block) -> Iterator[Rows]:
        """Yields arrays of whole pairs, in `ranked` order. Queries and subjects count within their blocks."""
        start = 0
        while start < len(block):
            part = block.part(start, min(len(block), start + self._subjects_at_once))
            subjects = self._scheme.subject_frames.residues(self._context.backend, part.records)
            leads = self._leads(subjects, may_give_up=len(part) * len(self._block) > 1)
            if leads is None and len(part) > 1:
                self._subjects_at_once = max(1, len(part) // 4)
                continue
            for hits in self._by_halves(part) if leads is None else [self._best(leads, part, subjects)]:
                hits["subject"] += start
                if len(hits):
                    yield hits
            start += len(part)

    def _is_reported(self, scores: Floats, query_lengths: Integers, subject_lengths: Integers) -> NDArray[np.bool_]:
        scheme = self._scheme
        evalues = scheme.statistics.evalues(scores, query_lengths, subject_lengths, scheme.letters, scheme.sequences)
        return evalues <= scheme.settings.max_evalue

    def _by_halves(self, subject: Block) -> Iterator[Rows]:
        """Divides the queries, for one subject that has too many anchors, such as a chromosome."""
        for start, stop in pairwise((0, len(self._block) // 2, len(self._block))):
            half = HitFinder(self._context, self._scheme, self._aligner, self._block.part(start, stop))
            for hits in half.hits_in(subject):
                hits["query"] += start
                yield hits

    def _leads(self, subjects: Residues, may_give_up: bool) -> Rows | None:
        """Returns the anchors, or all the sites of an exact search, by query and subject. None means too many.

        They are ranked all together, since the frames of two records may come in different portions.
        """
        if not (self._queries.starts[-1] and subjects.starts[-1]):
            return np.empty(0, SITE)
        if self._seeder is None:
            return self._aligner.sites(self._queries, subjects, None, self._min_scores)
        with ThreadPoolExecutor(1) as thread:  # the host is idle while a GPU seeds
            prepared = thread.submit(self._prepare, subjects)
            anchors = self._anchors(self._seeder, subjects, may_give_up)
        prepared.result()
        return anchors

    def _prepare(self, subjects: Residues) -> None:
        """Does ahead what needs no anchors."""
        may_be_crowded = len(subjects) > limit_of(self._scheme.settings.top)
        self._aligner.prepare(self._queries, subjects, may_be_crowded)
        self._host.module(TEXTS)
        if subjects.alphabet == AMINO_ACIDS:
            for program in composition.programs():
                self._context.backend.module(program)

    def _anchors(self, seeder: Seeder, subjects: Residues, may_give_up: bool) -> Rows | None:
        parts: list[Rows] = []
        for anchors in seeder.anchors(subjects):
            self._context.check_stop()
            if may_give_up and sum(map(len, parts)) + len(anchors) > self._max_leads:
                return None
            parts.append(fetch(self._context.backend, anchors).view(ANCHOR)[:, 0])
        if len(parts) == 1:
            return parts[0]
        rows = joined_rows(ANCHOR, parts)
        return take(self._host, rows, order_by(rows["query"], rows["subject"]))

    def _best(self, leads: Rows, block: Block, subjects: Residues) -> Rows:
        """The most promising subjects are aligned first. Of the others, only those are that may still beat them."""
        top = limit_of(self._scheme.settings.top)
        starts = pair_bounds(self._host, leads)
        firsts, sizes = starts[:-1], np.diff(starts)
        pairs = take(self._host, leads, firsts)
        query = pairs["query"].astype(np.int64) // len(self._scheme.query_frames)
        bounds, is_promising = self._prospects(pairs, query, subjects)
        hits = np.empty(0, HIT)
        for is_due in (is_promising, ~is_promising):
            due = np.flatnonzero(is_due & (bounds <= self._cutoffs[query]))
            if len(due) == 0:
                continue
            self._context.check_stop()
            chosen = take_runs(self._host, leads, firsts[due], sizes[due])
            if self._seeder:
                chosen = self._aligner.sites(self._queries, subjects, chosen, self._min_scores)
            found = self._hits_of(chosen, block, subjects)
            hits, last = ranked(self._host, joined_rows(HIT, [hits, found]) if len(hits) else found, top)
            np.minimum.at(self._cutoffs, last["query"], beyond_zero(last["evalue"], last["bit_score"]))
        hits["query_bytes"] = self._block.byte_ranges(hits["query"])
        hits["subject_bytes"] = block.byte_ranges(hits["subject"])
        return hits

    def _prospects(self, pairs: Rows, query: Integers, subjects: Residues) -> tuple[Floats, NDArray[np.bool_]]:
        """For pairs of frames, returns the least e-value that their two records can have, and whether that is among
        the query's `top` best. A query that has room for all its subjects needs no bounds, and gets the lowest.
        """
        scheme, settings = self._scheme, self._scheme.settings
        top = limit_of(settings.top)
        bounds, is_promising = np.full(len(pairs), -np.inf), np.ones(len(pairs), bool)
        is_crowded = np.bincount(query, minlength=len(self._block)) > top
        rows = np.flatnonzero((is_crowded | (self._cutoffs < settings.max_evalue))[query])
        if len(rows) == 0:
            return bounds, is_promising
        pairs, query = take(self._host, pairs, rows), query[rows]
        scores = pairs["score"]
        if self._seeder:
            scores = self._aligner.best_scores(self._queries, subjects, pairs["query"], pairs["subject"])
        least = beyond_zero(self._evalues(pairs, subjects, scores), scheme.statistics.bit_scores(scores))
        if self._seeder and len(scheme.query_frames) == len(scheme.subject_frames) == 1:  # each is a pair of records
            bounds[rows], is_promising[rows] = least, among_lowest(query, least, top)
            return bounds, is_promising
        keys = query * len(subjects) + pairs["subject"] // len(scheme.subject_frames)
        keys, records = np.unique(keys, return_inverse=True)
        by_record = np.full(len(keys), np.inf)
        np.minimum.at(by_record, records, least)
        bounds[rows] = by_record[records]
        is_promising[rows] = among_lowest(keys // len(subjects), by_record, top)[records]
        return bounds, is_promising

    def _hits_of(self, sites: Rows, block: Block, subjects: Residues) -> Rows:
        """Adjusts the e-values to the compositions, and applies the cutoffs."""
        context, scheme, settings = self._context, self._scheme, self._scheme.settings
        # No adjustment raises a score.
        may_pass = self._evalues(sites, subjects, sites["score"]) <= settings.max_evalue
        sites = take(self._host, sites, np.flatnonzero(may_pass))
        if settings.min_query_coverage or settings.min_subject_coverage:
            sites = sites.compress(self._are_covered(self._as_hits(sites, block)))
        with ThreadPoolExecutor(1) as thread:
            unscored = thread.submit(self._as_hits, sites, block)
            scores = composition.adjusted_scores(
                context.backend, scheme.weights, self._queries, subjects, sites, context.budget // 4
            )
        hits = unscored.result()
        hits["evalue"] = self._evalues(sites, subjects, scores)
        hits["bit_score"] = scheme.statistics.bit_scores(scores)
        is_kept = hits["evalue"] <= settings.max_evalue
        if settings.min_identity and is_kept.any():
            counts = self._aligner.trace(self._queries, subjects, sites[is_kept]).rows
            is_kept[is_kept] = 100.0 * counts["matches"] >= settings.min_identity * counts["alignment_length"]
        hits = sorted_in_pairs(self._host, take(self._host, hits, np.flatnonzero(is_kept)))
        if settings.max_sites == "all":
            return hits
        return hits.compress(ranks_in_groups(pair_numbers(hits)) < settings.max_sites)

    def _as_hits(self, sites: Rows, block: Block) -> Rows:
        scheme = self._scheme
        hits = np.zeros(len(sites), HIT)
        frame = np.ones(len(sites), np.int32)
        sides = zip(SIDES, (scheme.query_frames, scheme.subject_frames), (self._block, block), strict=True)
        for side, frames, records in sides:
            numbers, places = np.divmod(sites[side], len(frames))
            frame *= np.array(frames.numbers, np.int32)[places]
            hits[side], hits[f"{side}_length"] = numbers, records.records.lengths[numbers]
        hits["frame"] = frame
        for name in ("score", *RANGES):
            hits[name] = sites[name]
        return hits

    def _are_covered(self, hits: Rows) -> NDArray[np.bool_]:
        settings = self._scheme.settings
        is_covered = np.ones(len(hits), bool)
        for side, coverage in zip(SIDES, (settings.min_query_coverage, settings.min_subject_coverage), strict=True):
            if coverage:
                start, end = range_in_record(self._scheme, hits, side)
                is_covered &= 100.0 * (end - start) >= coverage * hits[f"{side}_length"]
        return is_covered

    def _evalues(self, pairs: Rows, subjects: Residues, scores: Rows) -> Floats:
        scheme = self._scheme
        evalues = np.empty(len(pairs))

        def compute(start: int) -> None:
            rows = slice(start, start + _EVALUES_AT_ONCE)
            lengths = self._queries.lengths[pairs["query"][rows]], subjects.lengths[pairs["subject"][rows]]
            evalues[rows] = scheme.statistics.evalues(scores[rows], *lengths, scheme.letters, scheme.sequences)

        with ThreadPoolExecutor(min(self._host.threads, _MAX_THREADS)) as threads:
            list(threads.map(compute, range(0, len(pairs), _EVALUES_AT_ONCE)))
        return evalues
