"""The field's measures of a disentanglement, each from 0 to 100.

Every measure is a function of sums over messages. Keeping those sums for each tangle (a group of true and
found conversations that overlap) makes a bootstrap over tangles one matrix product.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching
from scipy.special import expit

from disentangle.messages import INTENTS, Gold, Label

Sums = dict[str, np.ndarray]

_CONFIDENCE_BINS = 10
_RESAMPLES = 1000


class Score(NamedTuple):
    value: float
    low: float
    high: float
    """The ends of a 95% bootstrap interval."""


class Comparison:
    """True against found conversations, given as one key for each message."""

    def __init__(self, true: Sequence[Hashable], found: Sequence[Hashable]) -> None:
        self._true, self._found = numbered(true), numbered(found)
        self._table = table = coo_array((np.ones(len(true)), (self._true, self._found)))
        table.sum_duplicates()
        rows, columns = table.shape
        graph = coo_array((table.data, (table.row, table.col + rows)), shape=(rows + columns,) * 2)
        self._tangle_of = connected_components(graph, directed=False)[1]
        self.rightly_placed: np.ndarray = self._partners()[self._true] == self._found
        """Whether each message is in the found conversation that is best paired with its true one."""

    def scores(self, labelled: Sequence[tuple[Gold, Label]] = ()) -> dict[str, Score]:
        """With each message's labels, also links and intents where those are known, and calibration."""
        terms = self._conversation_terms() | (self._label_terms(labelled) if labelled else {})
        tangles = self._tangle_of.max() + 1
        members = csr_array(
            (np.ones(len(self._true)), (self._tangle_of[self._true], np.arange(len(self._true))))
        )
        weights = _resamples(tangles)
        measures = _measures({name: weights @ (members @ term.astype(float)) for name, term in terms.items()})
        return {name: _score(100 * values) for name, values in measures.items()}

    def measures(self) -> dict[str, float]:
        """Of conversations alone, and without intervals."""
        sums = {
            name: term.sum(keepdims=True, dtype=float) for name, term in self._conversation_terms().items()
        }
        return {name: 100 * values.item() for name, values in _measures(sums).items()}

    def gain_over(self, other: "Comparison") -> Score:
        """In one-to-one overlap with the same true conversations, which the interval resamples."""
        gains = np.bincount(self._true, self.rightly_placed.astype(float) - other.rightly_placed)
        weights = _resamples(len(gains))
        return _score(100 * (weights @ gains) / (weights @ np.bincount(self._true)))

    def _partners(self) -> np.ndarray:
        table, (rows, columns) = self._table, self._table.shape
        # The matching must cover every true conversation, so each gets a spare partner.
        spare = np.arange(rows)
        cells = np.append(table.row, spare), np.append(table.col, columns + spare)
        weights = csr_array((np.append(table.data + 1, np.ones(rows)), cells))
        partners: np.ndarray = min_weight_full_bipartite_matching(weights, maximize=True)[1]
        return partners

    def _conversation_terms(self) -> Sums:
        true, found = np.bincount(self._true)[self._true], np.bincount(self._found)[self._found]
        shared = self._table.tocsr()[self._true, self._found]
        dice = 2 * shared / (true + found)
        best_dice = np.zeros(self._table.shape[0])
        np.maximum.at(best_dice, self._true, dice)
        first = np.zeros(len(true), bool)
        first[np.unique(self._true, return_index=True)[1]] = True
        distance = true + found - 2 * shared
        terms = {
            "messages": np.ones(len(true)),
            "placed": self.rightly_placed,
            "best_dice": best_dice[self._true],
            "exact": first & (dice == 1) & (true > 1),
            "several": (true > 1) / true + (found > 1) / found,
            "conversations": first,
            "closeness": first * np.where(distance, 0.8 * dice + 0.2 * expit(5 - distance), 1),
        }
        for name, sizes in (("true", true), ("found", found), ("shared", shared)):
            terms |= {f"log_{name}": np.log(sizes), f"{name}_pairs": (sizes - 1) / 2}
        return terms

    def _label_terms(self, labelled: Sequence[tuple[Gold, Label]]) -> Sums:
        claimed = np.array([label.confidence for _, label in labelled])
        bins = np.minimum(claimed * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(int)
        terms = {"overconfidence": np.eye(_CONFIDENCE_BINS)[bins] * (claimed - self.rightly_placed)[:, None]}
        parents = np.array([len(gold.replies_to) for gold, _ in labelled])
        if parents.any():
            hits = [(label.reply_to or label.id) in gold.replies_to for gold, label in labelled]
            terms |= {"link_hits": np.array(hits), "links": parents + (parents > 0)}
        true = np.array([[gold.intent is intent for intent in INTENTS] for gold, _ in labelled])
        if true.any():
            found = np.array([[label.intent is intent for intent in INTENTS] for _, label in labelled])
            found &= true.any(1, keepdims=True)
            terms |= {"intent_hits": true & found, "true_intents": true, "found_intents": found}
        return terms


def mean_scores(comparisons: Sequence[Comparison]) -> dict[str, Score]:
    each = [comparison.measures() for comparison in comparisons]
    weights = _resamples(len(each)) / len(each)
    return {name: _score(weights @ [measures[name] for measures in each]) for name in each[0]}


def _resamples(count: int) -> np.ndarray:
    """How often each of that many things counts: once in the first row, and as drawn in the others."""
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    return np.vstack([np.ones(count), draws])


def _score(values: np.ndarray) -> Score:
    return Score(float(values[0]), *np.percentile(values[1:], [2.5, 97.5]).tolist())


def _measures(sums: Sums) -> Sums:
    messages = sums["messages"]
    true, found, joint = (
        np.log(messages) - sums[f"log_{name}"] / messages for name in ("true", "found", "shared")
    )
    by_chance = _ratio(sums["true_pairs"] * sums["found_pairs"], messages * (messages - 1) / 2)
    measures = {
        "vi": 1 - _ratio(2 * joint - true - found, np.log(messages)),
        "ari": _ratio(
            sums["shared_pairs"] - by_chance, (sums["true_pairs"] + sums["found_pairs"]) / 2 - by_chance, 1
        ),
        "nmi": _ratio(2 * (true + found - joint), true + found, 1),
        "one_to_one": sums["placed"] / messages,
        "shen_f": sums["best_dice"] / messages,
        "exact_f1": _ratio(2 * sums["exact"], sums["several"]),
        "dld": sums["closeness"] / sums["conversations"],
    }
    if "links" in sums:
        measures["link_f1"] = _ratio(2 * sums["link_hits"], sums["links"])
    if "true_intents" in sums:
        each = _ratio(2 * sums["intent_hits"], sums["true_intents"] + sums["found_intents"])
        measures["intent_macro_f1"] = _ratio(each.sum(1), (sums["true_intents"] > 0).sum(1))
    if "overconfidence" in sums:
        measures["calibration_error"] = np.abs(sums["overconfidence"]).sum(1) / messages
    return measures


def _ratio(above: np.ndarray, below: np.ndarray, undefined: float = 0) -> np.ndarray:
    ratios: np.ndarray = np.divide(
        above, below, out=np.full(above.shape, float(undefined)), where=below > 1e-9
    )
    return ratios


def numbered(keys: Sequence[Hashable]) -> np.ndarray:
    """In the order that they first appear."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])
