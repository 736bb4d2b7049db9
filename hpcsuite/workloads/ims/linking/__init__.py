"""From detected peaks to the result's tables: parents, isotope envelopes, lock mass and cross sections.

The job's settings import this package, so its modules import them, and `Tuned`, for annotations alone.
"""

from hpcsuite.workloads.ims.linking.linking import Linking
from hpcsuite.workloads.ims.linking.rules import programs

__all__ = ["Linking", "programs"]
