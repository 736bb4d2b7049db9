"""What a job may not exceed, so that a wrong or runaway file is refused at once."""

MAX_FILE_BYTES = 16 * 2**20
MAX_VALUES = 1_000_000  # with every alias written out
MAX_DEPTH = 64

TOO_MANY_VALUES = f"the job holds more than {MAX_VALUES:,} values"
TOO_DEEP = f"the job is nested more than {MAX_DEPTH} levels deep"
