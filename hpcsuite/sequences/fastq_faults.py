"""Says what is wrong with the shape of a FASTQ record."""

import numpy as np

from hpcsuite.sequences.fastq_chain import HEADER, SEPARATOR
from hpcsuite.sequences.faults import Fault
from hpcsuite.sequences.marked_lines import Lines


class StrayLine(Fault):
    """The record is sound, but no header follows it."""


def explain(lines: Lines) -> Fault:
    """`lines` are all that are not blank, from the header of a record that is known to break the chain."""
    marked = np.flatnonzero((lines.markers == HEADER) | (lines.markers == SEPARATOR))[1:]
    if len(marked) == 0:
        return Fault(lines.places[-1], "the file ends before the record's '+' line; is it truncated?")
    if lines.markers[marked[0]] == HEADER:
        # Half of the letters are probably the quality.
        middle = np.searchsorted(lines.ranks, (lines.end_ranks[0] + lines.ranks[marked[0]]) / 2)
        return Fault(lines.places[middle], "the '+' line between sequence and quality is missing")
    separator, later = marked[0], marked[1:]
    letters = lines.ranks[separator] - lines.end_ranks[0]
    qualities = lines.end_ranks[separator:] - lines.end_ranks[separator]
    last = min(separator + np.searchsorted(qualities, letters), len(lines.places) - 1)
    # A short quality must not be topped up from the next record.
    headers = later[:-1][(lines.markers[later[:-1]] == HEADER) & (lines.markers[later[1:]] == SEPARATOR)]
    if len(headers) and qualities[last - separator] != letters:
        last = min(last, headers[0] - 1)
    found, is_at_end = qualities[last - separator], last + 1 == len(lines.places)
    if found == letters and not is_at_end:
        return StrayLine(lines.places[last + 1], "a record must begin with '@'")
    hint = "; is the file truncated?" if found < letters and is_at_end else ""
    return Fault(lines.places[last], f"the quality has length {found:,}, but the sequence {letters:,}{hint}")
