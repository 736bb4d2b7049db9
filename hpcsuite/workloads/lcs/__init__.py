"""Database search by longest common subsequence or by alignment score."""
