"""From files of reads to batches on the device. A survey lists where each record starts, so any rank can take any."""

from hpcsuite.workloads.mapping.reads.library import Library
from hpcsuite.workloads.mapping.reads.programs import programs
from hpcsuite.workloads.mapping.reads.reader import BatchLimits, Reader
from hpcsuite.workloads.mapping.reads.survey import survey_stage
from hpcsuite.workloads.staging import Staging

__all__ = ["BatchLimits", "Library", "Reader", "Staging", "programs", "survey_stage"]
