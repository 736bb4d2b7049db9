"""Scores a block of queries against a block of subjects on one device, and picks the best."""
