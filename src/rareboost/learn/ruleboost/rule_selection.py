"""Select a few rules for soft labels: add one, refit all votes, refine, and drop the weakest.

A new rule is scored by the part of the gradient orthogonal to the chosen rules (Yang, Le Bodic,
Kamp and Boley, Orthogonal Gradient Boosting).
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from rareboost.learn.bin_conditions import BinCondition
from rareboost.learn.binning import BinnedData
from rareboost.learn.coverage import apply_condition, sum_covered, sum_votes
from rareboost.learn.histogram import histogram
from rareboost.learn.ruleboost import growing
from rareboost.learn.ruleboost.growing import COUNT, G, GrowParams, H, Objective
from rareboost.learn.sampling import inclusion_probability
from rareboost.model.calibration import sigmoid
from rareboost.runtime.jit import Uint8s
from rareboost.table.values import Floats

_SAMPLE_SIZE = 5000  # about the most rows that rules are selected on
_RIDGE = 1.5  # on the votes
_PENALTY = 0.25  # the loss that a condition, or a change to one, must save
_PREFERENCE = 2.0  # the loss that a preferred cut may add, up to a tenth of what its rule saves
_CANDIDATES = 20  # grown for each rule that is added
_FEW_RULES = 10  # up to which a second start is tried
_PASSES, _SWAPS = 3, 5  # over all rules at the end, and the swaps tried in each


class CandidateRule(NamedTuple):
    conditions: tuple[BinCondition, ...]
    sign: int  # of the vote that it was grown for
    mask: Uint8s


def covered(data: BinnedData, conditions: Iterable[BinCondition]) -> Uint8s:
    mask = np.ones(data.X_binned.shape[1], np.uint8)
    for f, passes in conditions:
        apply_condition(data.X_binned[f], passes, mask)
    return mask


def _softplus(x: Floats) -> Floats:
    return np.asarray(np.maximum(x, 0) + np.log(1 + np.exp(-np.abs(x))))


class RuleSelector:
    """Fits a sample of the training rows. Rule 0 has no conditions: its vote is the intercept."""

    def __init__(
        self,
        data: BinnedData,
        soft_labels: Floats,
        weight: Floats,
        params: GrowParams,
        rng: np.random.Generator,
    ) -> None:
        self.all_data, self.n_train, self.params = data, len(weight), params
        self.max_bins = data.max_bins
        inclusion = inclusion_probability(soft_labels, weight, _SAMPLE_SIZE)
        rows = np.flatnonzero(rng.random(len(weight)) < inclusion)
        self.data = data._replace(X_binned=np.ascontiguousarray(data.X_binned[:, rows]))
        self.target, self.weight = soft_labels[rows], (weight / inclusion)[rows]
        self.work = growing.make_workspace(data, len(rows), rng)
        self.work.stats[:, COUNT] = 1 / inclusion[rows]
        share = np.average(self.target, weights=self.weight)
        self.refit([self.candidate((), 0)], np.array([np.log(share / (1 - share))]))

    def fit(
        self, size: int, preferred: Callable[[int], list[int]] = lambda f: []
    ) -> tuple[float, list[tuple[tuple[BinCondition, ...], float]]]:
        """The intercept, and at most `size` rules with their votes.

        `preferred` gives the bins of a feature after which a cut reads best.
        """
        empty, starts = (self.rules, self.votes), []
        # Broad rules that vote down can share out a few patterns in a way that no swap undoes.
        for signs in [(1, -1), (1,)][: 1 + (size <= _FEW_RULES)]:
            self.refit(*empty)
            self._add_up_to(size, signs)
            starts.append((self.loss, self.rules, self.votes))
        best = min(starts, key=lambda start: start[0])
        self.refit(*best[1:])
        for _ in range(_PASSES):
            self._refine(range(1, len(self.rules)))
            for _ in range(_SWAPS):
                if self._add(1):
                    self._refine(range(1, len(self.rules))[-1:])
                while len(self.rules) > size + 1:
                    importance = self.votes**2 / np.maximum(np.diag(self.inverse), 1e-12)
                    self._remove(1 + int(np.argmin(importance[1:])))
                if self.loss < best[0]:
                    best = self.loss, self.rules, self.votes
        self.refit(*best[1:])
        self._prefer_cuts(preferred)
        rules, (intercept, *votes) = self.rules[1:], self.votes.tolist()
        return intercept, [(r.conditions, vote) for r, vote in zip(rules, votes, strict=True)]

    def _add_up_to(self, size: int, signs: tuple[int, ...]) -> None:
        failures = 0
        while (before := len(self.rules)) <= size and failures < 3:
            self._add(min(1 + before // 25, size + 1 - before), signs)
            failures += len(self.rules) <= before
            self._refine(range(before, len(self.rules)))

    def _prefer_cuts(self, preferred: Callable[[int], list[int]]) -> None:
        """Move each one-sided condition to a preferred cut, if the rows hardly tell them apart."""
        rules, margin, n_bins = list(self.rules), self.margin, np.diff(self.data.starts)
        for k, vote in enumerate(self.votes):
            without = margin - vote * rules[k].mask
            gains = self._gains(without, vote)
            for j, (f, passes) in enumerate(rules[k].conditions):
                first, last, trials = passes[1], passes[n_bins[f] - 1], []
                for cut in preferred(f) if first != last else ():
                    moved = bytes([passes[0], *[first] * cut]).ljust(len(passes), bytes([last]))
                    conditions = (
                        *rules[k].conditions[:j],
                        (f, moved),
                        *rules[k].conditions[j + 1 :],
                    )
                    trials.append(self.candidate(conditions, rules[k].sign))
                saved = [float((gains * rule.mask).sum()) for rule in (rules[k], *trials)]
                saved[0] -= min(_PREFERENCE, 0.1 * saved[0])
                best = (rules[k], *trials)[int(np.argmax(saved))]
                rules[k] = best if self._has_support(best) else rules[k]
            margin = without + vote * rules[k].mask
        self.refit(rules, self.votes)

    def _gains(self, margin: Floats, vote: float) -> Floats:
        """The loss that each row saves if the vote is added to its margin."""
        return self.weight * (self.target * vote + _softplus(margin) - _softplus(margin + vote))

    def candidate(self, conditions: tuple[BinCondition, ...], sign: int) -> CandidateRule:
        return CandidateRule(conditions, sign, covered(self.data, conditions))

    def refit(self, rules: list[CandidateRule], votes: Floats) -> None:
        """Take these rules, and find their votes together by Newton's method."""
        masks = np.array([rule.mask for rule in rules])
        ridge = np.append(1e-9, np.full(len(rules) - 1, _RIDGE))

        def loss_at(votes: Floats) -> tuple[float, Floats]:
            margin = sum_votes(masks, votes)
            fit = (self.weight * (_softplus(margin) - self.target * margin)).sum()
            return float(fit + (ridge * votes**2).sum() / 2), margin

        (loss, margin), gain = loss_at(votes), np.inf
        while True:
            p = sigmoid(margin)
            self.g = (self.weight * (self.target - p)).astype(np.float32)
            self.h = (self.weight * p * (1 - p)).astype(np.float32)
            if gain < 0.05:
                break
            self.inverse = np.linalg.inv(sum_covered(masks, masks, self.h) + np.diag(ridge))
            step = self.inverse @ (sum_covered(masks[:1], masks, self.g)[0] - ridge * votes)
            step /= max(1.0, np.abs(step).max() / 3)
            while (trial := loss_at(votes + step))[0] > loss + 1e-6:
                step /= 2
            votes, gain, (loss, margin) = votes + step, loss - trial[0], trial
        self.rules, self.votes, self.masks = rules, votes, masks
        self.margin, self.loss, monotone = margin, loss, self.params.monotone
        for k, rule in enumerate(rules):
            if rule.sign * votes[k] < 0 and any(monotone[f] for f, _ in rule.conditions):
                self._remove(k)  # it now votes against its own monotone conditions
                break

    def _remove(self, k: int) -> None:
        # The other votes take over what they can of this one.
        votes = self.votes - self.inverse[k] * self.votes[k] / max(self.inverse[k, k], 1e-12)
        self.refit(self.rules[:k] + self.rules[k + 1 :], np.delete(votes, k))

    def _grow_candidates(self, signs: tuple[int, ...]) -> list[CandidateRule]:
        """Rules grown on the gradient, each from its own sample of features and splits."""
        params, rows, rules = self.params, np.arange(len(self.target), dtype=np.uint32), {}
        features = np.zeros(params.max_conditions, np.int64)
        passes = np.zeros((params.max_conditions, self.max_bins), np.uint8)
        for sign in signs:
            self.work.stats[:, G], self.work.stats[:, H] = sign * self.g, self.h
            obj = Objective(sign, float(self.h.sum()), 0.5, params.ridge, params.min_support)
            for _ in range(_CANDIDATES // 2):
                if size := growing.grow(self.data, self.work, rows, params, obj, features, passes):
                    conditions = tuple((int(features[k]), passes[k].tobytes()) for k in range(size))
                    rules[conditions] = self.candidate(conditions, sign)
        return list(filter(self._has_support, rules.values()))

    def _has_support(self, rule: CandidateRule) -> bool:
        """If the sample holds too few of the rule's rows, count all the training rows."""
        least = self.params.min_support
        return bool(
            np.count_nonzero(rule.mask) >= least
            or np.count_nonzero(covered(self.all_data, rule.conditions)[: self.n_train]) >= least
        )

    def _add(self, count: int, signs: tuple[int, ...] = (1, -1)) -> bool:
        """Add up to `count` of the best new rules. Returns whether any gained enough."""
        if not (candidates := self._grow_candidates(signs)):
            return False
        masks = np.array([rule.mask for rule in candidates])
        overlap = sum_covered(masks, self.masks, self.h)
        h = overlap[:, 0] - np.einsum("ij,jk,ik->i", overlap, self.inverse, overlap)
        g = sum_covered(self.masks[:1], masks, self.g)[0]
        gain = g**2 / (np.maximum(h, 0) + self.params.ridge)
        chosen = {rule.mask.tobytes() for rule in self.rules}
        unique = {candidates[k].mask.tobytes(): k for k in np.argsort(gain) if gain[k] > 0.2}
        best = sorted((k for key, k in unique.items() if key not in chosen), key=lambda k: -gain[k])
        new = [candidates[k] for k in best[:count]]
        self.refit(self.rules + new, np.append(self.votes, np.zeros(len(new))))
        return bool(new)

    def _refine(self, positions: range) -> None:
        """With the votes fixed, replace, add or drop conditions wherever the loss falls."""
        rules, margin = list(self.rules), self.margin
        for k in positions:
            vote = self.votes[k]
            without = margin - vote * rules[k].mask
            gains = self._gains(without, vote)
            rule = self._refined([*rules[k].conditions], 1 if vote > 0 else -1, gains)
            duplicate = any(np.array_equal(rule.mask, r.mask) for r in rules[:k] + rules[k + 1 :])
            if not duplicate and self._has_support(rule):
                rules[k], margin = rule, without + vote * rule.mask
        self.refit(rules, self.votes)

    def _refined(self, rule: list[BinCondition], sign: int, gains: Floats) -> CandidateRule:
        """`gains` is the loss that each row saves if the rule covers it."""
        data, work, params = self.data, self.work, self.params._replace(n_splits=self.max_bins)
        work.stats[:, G], work.stats[:, H] = gains, 0
        passes = np.zeros(self.max_bins, np.uint8)
        for turn in range(params.max_conditions):
            current = float((gains * covered(data, rule)).sum())
            # Each condition in turn, first to last, and then a new one if there is room.
            adding = len(rule) <= turn
            fixed = rule if adding else rule[1:]
            rows = np.flatnonzero(covered(data, fixed).view(np.bool_)).astype(np.uint32)
            if fixed and not adding and gains[rows].sum() > current - _PENALTY:
                rule = fixed
                continue
            free = np.setdiff1d(work.feature_order, [f for f, _ in fixed])
            histogram(data.X_binned, rows, work.stats, free, data.starts, work.hist)
            # Without a Hessian the gain is the square of the loss saved.
            obj = Objective(sign, np.inf, 2 * _PENALTY * max(current, 1.0), 1.0, params.min_support)
            f, gain = growing.best_condition(data, work, free, params, obj, passes)
            if f >= 0 and gain**0.5 > max(current, 0) + _PENALTY * (1 + adding):
                rule = [*fixed, (int(f), passes.tobytes())]
            elif not adding:
                rule = [*fixed, rule[0]]
        mask = covered(data, rule)
        for condition in list(rule):
            others = [other for other in rule if other != condition]
            if others and np.array_equal(covered(data, others), mask):
                rule = others
        return CandidateRule(tuple(rule), sign, mask)
