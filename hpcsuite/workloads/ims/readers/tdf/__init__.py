"""Bruker timsTOF runs: an SQLite database, and a file of zstd frames beside it."""
