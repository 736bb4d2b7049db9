"""The part of one file of reads that is stored. Every rank follows it.

How the text is cut into chunks and fragments depends on the budget. That may decide when space is freed, but never
what a round maps, since a resumed run must find the same rounds.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hpcsuite.framework.chunks import ChunkRef
from hpcsuite.framework.stage import Context
from hpcsuite.io.source import PlainFile
from hpcsuite.sequences.sequence_file import end_of_whole_records
from hpcsuite.workloads.map.lanes import Stored, Text
from hpcsuite.workloads.map.streaming.feeds import Delivery
from hpcsuite.workloads.map.unaligned_bam import BamSummary

_LABEL_BYTES = np.dtype(np.uint32).itemsize
_HEADROOM = 1.02  # on the size of records, which varies along a file


class Window:
    """It is extended by a piece of whole records, which is then scanned. A plain file is a single piece."""

    def __init__(self, name: str, plain: PlainFile | None, first_bytes: int) -> None:
        self.text = Text(name, plain or Stored(), range(0), ends_file=False)
        """The records that are scanned and not yet released."""
        self.starts: list[ChunkRef] = []
        self.labels = Stored()
        self.bam: BamSummary | None = None
        self.wanted = first_bytes
        """The offset in the stream up to which the next piece may reach."""
        self.bytes_per_record = float(first_bytes)

    @property
    def awaits_stream(self) -> bool:
        return isinstance(self.text.content, Stored) and not self.text.ends_file

    @property
    def records(self) -> int:
        """All that the file has yielded."""
        return self.text.records_before + _records_in(self.starts)

    def end_of_piece(self, context: Context, delivery: Delivery) -> int:
        content = self._content_with(delivery)
        if delivery.is_last:
            return content.stop
        text = replace(self._piece(self.wanted), content=content)
        return text.span.start + end_of_whole_records(text.excerpt(context))

    def extend(self, delivery: Delivery, end: int) -> Text:
        """Returns the new piece."""
        self.text = replace(self.text, content=self._content_with(delivery), ends_file=delivery.is_last)
        self.labels = Stored([*self.labels.chunk_refs, *delivery.label_refs], self.labels.start)
        self.bam = delivery.bam
        return self._piece(end)

    def rest(self) -> Text:
        """Returns the piece of a file that awaits no stream: all of a plain one at first, and otherwise nothing."""
        content = self.text.content
        self.text = replace(self.text, ends_file=True)
        return self._piece(content.size if isinstance(content, PlainFile) else self.text.span.stop)

    def add_scanned(self, piece: Text, starts: Sequence[ChunkRef]) -> None:
        self.text = replace(self.text, span=range(self.text.span.start, piece.span.stop))
        self.starts += starts
        if records := _records_in(starts):
            self.bytes_per_record = len(piece.span) / records

    def want(self, records: int, max_bytes: int) -> None:
        """Sizes the next piece so that the file will have yielded so many records."""
        missing = records - self.records
        if missing > 0:
            unscanned = self.wanted - self.text.span.stop  # it doubles while one record does not end
            self.wanted += max(min(max_bytes, int(_HEADROOM * missing * self.bytes_per_record)), unscanned)

    def release(self, record: int) -> None:
        """Lets go of the fragments that end before a record. The last one always stays."""
        ends = self.text.records_before + np.cumsum([chunk_ref.rows for chunk_ref in self.starts[:-1]])
        count = int(ends.searchsorted(record, "right"))
        if not count:
            return
        text = self.text
        begin = self.starts[count].notes["offset"]
        self.text = replace(
            text,
            content=text.content.since(begin) if isinstance(text.content, Stored) else text.content,
            span=range(begin, text.span.stop),
            lines_before=text.lines_before + _lines_in(self.starts[:count]),
            records_before=int(ends[count - 1]),
        )
        self.labels = self.labels.since(_LABEL_BYTES * self.text.records_before)
        self.starts = self.starts[count:]

    def spools(self) -> set[str]:
        """Those that it needs."""
        text_refs = self.text.content.chunk_refs if isinstance(self.text.content, Stored) else ()
        return {chunk_ref.spool for chunk_ref in (*text_refs, *self.labels.chunk_refs, *self.starts)}

    def _content_with(self, delivery: Delivery) -> Stored:
        content = self.text.content
        assert isinstance(content, Stored)
        return Stored([*content.chunk_refs, *delivery.text_refs], content.start)

    def _piece(self, end: int) -> Text:
        return replace(
            self.text,
            span=range(self.text.span.stop, end),
            lines_before=self.text.lines_before + _lines_in(self.starts),
            records_before=self.records,
        )


def _records_in(starts: Sequence[ChunkRef]) -> int:
    return sum(chunk_ref.rows for chunk_ref in starts)


def _lines_in(starts: Sequence[ChunkRef]) -> int:
    return sum(chunk_ref.notes["lines"] for chunk_ref in starts)
