"""Ranks, devices, scheduling, failure, checkpoints and progress. The only part that knows MPI."""
