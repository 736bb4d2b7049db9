"""How matches are printed in mummer's text."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Layout:
    forward_positions: bool = False
    """-c"""
    always_names: bool = False
    """-F"""
    query_lengths: bool = False
    """-L"""
    strings: bool = False
    """-s"""
