"""Compressed and piped reads, of which only a window is stored at a time."""
