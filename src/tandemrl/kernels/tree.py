"""A sum tree in one array: node 1 is the root, node i has the children 2i and 2i + 1, and the second half
holds the leaves. A node is always summed afresh, so the tree is a function of its leaves alone.
"""

import numpy as np

from tandemrl.kernels import Array, kernel

# No item's priority is zero, and a diverged learner's do not spoil the sums before that is reported.
_LEAST, _MOST = 1e-6, 1e30


@kernel
def assign(tree: Array, leaves: Array, values: Array) -> None:
    nodes = leaves + len(tree) // 2
    for index in range(len(nodes)):
        tree[nodes[index]] = values[index]
    while len(nodes) and nodes[0] > 1:  # Level by level, so that the reads from memory overlap.
        for index in range(len(nodes)):
            node = nodes[index] = nodes[index] // 2
            tree[node] = tree[2 * node] + tree[2 * node + 1]


@kernel
def find(tree: Array, uniform: Array) -> Array:
    """For each number in [0, 1), the leaf that covers that share of the sum. Never a leaf of zero."""
    nodes, masses = np.ones(len(uniform), np.int64), uniform * tree[1]
    while nodes[0] < len(tree) // 2:
        for index in range(len(nodes)):
            left = 2 * nodes[index]
            right = (masses[index] >= tree[left]) & (tree[left + 1] > 0)
            masses[index] -= right * tree[left]
            nodes[index] = left + right
    return nodes - len(tree) // 2


@kernel
def draw(
    tree: Array, uniform: Array, known: int, count: int, capacity: int, highest: float, importance: float
) -> tuple[Array, Array]:
    """Items `known` to `count - 1` enter with the `highest` mass. Returns numbers and weights."""
    new = np.arange(max(known, count - capacity), count)
    assign(tree, new % capacity, np.full(len(new), highest))
    leaves = find(tree, uniform)
    masses = tree[leaves + len(tree) // 2]
    return count - 1 - (count - 1 - leaves) % capacity, (masses.min() / masses) ** importance


@kernel
def update(tree: Array, numbers: Array, errors: Array, capacity: int, exponent: float) -> float:
    """Returns the highest of the new masses."""
    masses = np.empty(len(errors))
    for index, error in enumerate(errors):
        masses[index] = (max(np.float64(error), _LEAST) if error < _MOST else _MOST) ** exponent
    assign(tree, numbers % capacity, masses)
    return masses.max()
