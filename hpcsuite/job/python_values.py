"""Python values to nodes, so that a mapping is read by the same rules as a file."""

import os
from collections.abc import Mapping, Sequence
from numbers import Number

from hpcsuite.job.keys import child_key, item_key
from hpcsuite.job.limits import MAX_DEPTH, MAX_VALUES, TOO_DEEP, TOO_MANY_VALUES
from hpcsuite.job.nodes import ArrayNode, ListNode, MapNode, Node, Origin, Scalar


def node_from_python(root: object, origin: Origin, root_key: str = "") -> Node:
    """Converts Python values, so that a mapping is read by the same rules as a file."""
    value_count = 0

    def convert(value: object, key: str, depth: int) -> Node:
        nonlocal value_count
        value_count += 1
        if value_count > MAX_VALUES:
            raise origin.error(TOO_MANY_VALUES)
        if depth > MAX_DEPTH:
            raise origin.error(f"{TOO_DEEP}, or contains itself")
        if type(value) in (int, float):  # the commonest, and abstract classes are slow to ask
            return Scalar(origin, str(value))
        if type(value) is str:
            return Scalar(origin, value, is_quoted=True)
        if getattr(value, "ndim", 0) >= 2:
            return ArrayNode(origin, "an array", is_quoted=True, array=value)
        if hasattr(value, "tolist"):  # NumPy's arrays and scalars
            value = value.tolist()
        if value is None:
            return Scalar(origin, "null")
        if isinstance(value, str | os.PathLike):
            return Scalar(origin, os.fsdecode(value), is_quoted=True)
        if isinstance(value, Number):
            return Scalar(origin, str(value).lower())
        if isinstance(value, Mapping):
            mapping = MapNode(origin)
            for name, item in value.items():
                mapping.put(str(name), origin, convert(item, child_key(key, str(name)), depth + 1))
            return mapping
        if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray):
            return ListNode(origin, [convert(item, item_key(key, at), depth + 1) for at, item in enumerate(value)])
        raise origin.error(f"must be a number, text, path, list or mapping, got {type(value).__name__}", key)

    return convert(root, root_key, 0)


def as_lists(node: ArrayNode, key: str) -> Node:
    if not hasattr(node.array, "tolist"):
        raise node.origin.error(f"must be a number, text, path, list or mapping, got {type(node.array).__name__}", key)
    return node_from_python(node.array.tolist(), node.origin, key)
