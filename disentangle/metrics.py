"""The field's measures of a disentanglement, each from 0 to 100."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import comb
from scipy.stats import entropy


def conversation_scores(true: Sequence[Hashable], found: Sequence[Hashable]) -> dict[str, float]:
    """Scaled VI, one-to-one overlap and exact F1 as Kummerfeld et al. define them, with ARI and Shen-F."""
    table = _overlaps(true, found)
    shared, total = table.data, len(true)
    true_sizes, found_sizes = table.sum(1), table.sum(0)
    dice = 2 * shared / (true_sizes[table.row] + found_sizes[table.col])
    best_dice = np.zeros(len(true_sizes))
    np.maximum.at(best_dice, table.row, dice)
    variation = 2 * entropy(shared) - entropy(true_sizes) - entropy(found_sizes)
    agreed, true_pairs, found_pairs = (comb(sizes, 2).sum() for sizes in (shared, true_sizes, found_sizes))
    by_chance = true_pairs * found_pairs / max(comb(total, 2), 1)
    attainable = (true_pairs + found_pairs) / 2 - by_chance
    exact = ((dice == 1) & (shared > 1)).sum()
    scores = {
        "vi": 1 - variation / np.log(max(total, 2)),
        "ari": (agreed - by_chance) / attainable if attainable else 1,
        "one_to_one": rightly_placed(true, found).mean(),
        "shen_f": true_sizes @ best_dice / total,
        "exact_f1": 2 * exact / max((true_sizes > 1).sum() + (found_sizes > 1).sum(), 1),
    }
    return {name: 100 * float(score) for name, score in scores.items()}


def rightly_placed(true: Sequence[Hashable], found: Sequence[Hashable]) -> np.ndarray:
    """Whether each message is in the found conversation that is best paired with its true one."""
    table = _overlaps(true, found)
    rows, columns = table.shape
    # Only conversations that overlap compete, so each such group is paired off by itself.
    graph = coo_array((table.data, (table.row, table.col + rows)), shape=(rows + columns,) * 2)
    groups = connected_components(graph, directed=False)[1][table.row]
    order = np.argsort(groups, kind="stable")
    partner = np.full(rows, -1)
    for cells in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        true_ids, row = np.unique(table.row[cells], return_inverse=True)
        found_ids, column = np.unique(table.col[cells], return_inverse=True)
        row, column = linear_sum_assignment(
            coo_array((table.data[cells], (row, column))).toarray(), maximize=True
        )
        partner[true_ids[row]] = found_ids[column]
    placed: np.ndarray = partner[_numbered(true)] == _numbered(found)
    return placed


def macro_f1(true: Sequence[Hashable], found: Sequence[Hashable]) -> float:
    true_counts, found_counts = Counter(true), Counter(found)
    hits = Counter(kind for kind, guess in zip(true, found, strict=True) if kind == guess)
    return sum(200 * hits[kind] / (count + found_counts[kind]) for kind, count in true_counts.items()) / len(
        true_counts
    )


def calibration_error(confidences: Sequence[float], right: np.ndarray, bins: int = 10) -> float:
    """The expected gap between confidence and accuracy, from 0 to 1."""
    claimed = np.array(confidences)
    gaps = np.bincount(np.minimum(claimed * bins, bins - 1).astype(int), claimed - right)
    return float(np.abs(gaps).sum() / len(claimed))


def _numbered(keys: Sequence[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def _overlaps(true: Sequence[Hashable], found: Sequence[Hashable]) -> coo_array:
    table = coo_array((np.ones(len(true)), (_numbered(true), _numbered(found))))
    table.sum_duplicates()
    return table
