"""mzML, Bruker TDF and tables of points, each as a `Source`.

Pass `open_source` the unpacked bytes of a path for which `is_text` holds, and None for any other.
"""

from hpcsuite.workloads.ims.readers.opening import is_text, open_source
from hpcsuite.workloads.ims.readers.programs import programs

__all__ = ["is_text", "open_source", "programs"]
