"""Connected components of a graph whose links say whether their two nodes agree."""

from dataclasses import dataclass

import numpy as np

from hpcsuite.workloads.scattering.mesh.arrays import Floats, Indices, Mask, sums


@dataclass(frozen=True)
class Components:
    label: Indices  # for each node: its component, numbered in the order of their first nodes
    turned: Mask  # for each node: turn it to meet the links. The lighter side of each component is turned.
    broken: Mask  # for each link: no choice meets it together with all others


def connect(weights: Floats, a: Indices, b: Indices, disagree: Mask) -> Components:
    """Join the nodes `a[i]` and `b[i]`. Exactly one of them is to be turned where `disagree[i]`."""
    # A node's pointer is twice its parent, plus 1 if the two disagree. Rounds grow as log(nodes).
    pointer = 2 * np.arange(len(weights), dtype=np.int32)
    left, right, odd = a[a != b], b[a != b], disagree[a != b].astype(np.int32)
    while len(left):
        np.minimum.at(pointer, np.maximum(left, right), (2 * np.minimum(left, right) + odd).astype(np.int32))
        while not np.array_equal(pointer, shortened := pointer.take(pointer >> 1) ^ (pointer & 1)):
            pointer = shortened
        left, right = pointer.take(left), pointer.take(right)
        apart = np.flatnonzero((left ^ right) > 1)
        left, right = left[apart], right[apart]
        left, right, odd = left >> 1, right >> 1, (odd[apart] ^ left ^ right) & 1
    root, turned = pointer >> 1, (pointer & 1).astype(bool)
    label = (np.cumsum(root == np.arange(len(root))) - 1)[root]
    turned ^= (sums(label, np.where(turned, weights, -weights)) > 0)[label]
    return Components(label, turned, turned[a] ^ turned[b] ^ disagree)
