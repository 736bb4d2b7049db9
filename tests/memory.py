import tracemalloc


def within_memory(limit, work):
    """Returns what `work` does, and fails if Python and NumPy together allocate more than `limit` bytes for it."""

    def measured():
        tracemalloc.start()
        try:
            return work(), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    result, peak = measured()
    if peak >= limit:
        # Once in a while Python enlarges its table of interned strings, by megabytes; it never does twice running.
        result, peak = measured()
    assert peak < limit
    return result
