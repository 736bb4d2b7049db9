"""Maximal exact matches between queries and a reference."""
