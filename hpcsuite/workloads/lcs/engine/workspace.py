"""How a rank's budget is divided among the search's arrays."""

import numpy as np

from hpcsuite.backend import Array, Backend, DeviceCache

_HOST_BYTES_PER_PAIR = 160


class Workspace:
    def __init__(self, backend: Backend, budget: int) -> None:
        self.backend, self.on_gpu = backend, backend.name == "gpu"
        self.budget = budget
        self._matrix: Array = np.empty(0, np.int32)
        self.cache = DeviceCache(min(budget // 8, 1 << 30))
        # A CPU gains nothing from blocks that outgrow its caches.
        self.subject_bytes = min(budget // 64, (128 if self.on_gpu else 4) << 20)
        self.query_bytes = min(budget // 256, 8 << 20)
        # Many threads finish a small matrix sooner than Python can rank it.
        self.matrix_entries = min(budget // 96, 1 << 28 if self.on_gpu else min(max(4, backend.threads), 16) << 22)
        """Of each matrix of scores; three may be alive."""
        self.mask_bytes = min(budget // 16, 1 << 29)
        self.scratch_bytes = min(budget // 8, 4 << 30)
        """For what a kernel carries from one strip or pass to the next."""
        self.pairs = max(1, min(budget // 8 // _HOST_BYTES_PER_PAIR, 1 << 22))
        """Listed at once."""

    def reused_matrix(self, rows: int, columns: int) -> Array:
        """int32, until the next call. Fresh pages would cost a CPU more than the LCS of short words does."""
        if self._matrix.size < rows * columns:
            self._matrix = self.backend.empty([rows * columns], np.int32)
        return self._matrix[: rows * columns].reshape(rows, columns)
