"""The best few rules: add one, refit all votes, move conditions, and swap out the weakest.

A new rule is judged by the part of the gradient that the chosen rules cannot reach (Yang, Le Bodic,
Kamp and Boley, Orthogonal Gradient Boosting). Targets are probabilities.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rareboost.learn.bin_conditions import Test
from rareboost.learn.histogram import Codes, generator_state, histogram
from rareboost.learn.ruleboost.growing import (
    COUNT,
    G,
    H,
    Limits,
    Scale,
    Space,
    best_condition,
    grow,
)
from rareboost.learn.ruleboost.newton import apply_test
from rareboost.model.calibration import sigmoid
from rareboost.runtime.jit import summing_kernel
from rareboost.table.values import Floats

_RIDGE = 1.5  # on the votes
_TOLL = 0.25  # the loss that a condition, or a change to one, must save
_CANDIDATES = 20  # grown for each rule that is added
_PASSES, _SWAPS = 3, 5  # over all rules at the end, and the swaps tried in each


class Term(NamedTuple):
    tests: tuple[Test, ...]
    sign: int  # of the vote that it was grown for
    mask: Codes


class Lesson(NamedTuple):
    """The rows that a short model is searched on, which may be a sample of the training rows."""

    space: Space
    target: Floats
    weight: Floats
    stands_for: Floats  # how many training rows
    support: Callable[[tuple[Test, ...]], int]  # the training rows that pass some tests


def covered(space: Space, tests: tuple[Test, ...] | list[Test]) -> Codes:
    mask = np.ones(space.codes.shape[1], np.uint8)
    for f, passes in tests:
        apply_test(space.codes[f], passes, space.starts[f + 1] - space.starts[f], mask)
    return mask


@summing_kernel
def _cross(left: Codes, right: Codes, weight: NDArray[np.float32]) -> Floats:
    """The weight of the rows that each pair of masks shares."""
    sums, weighted = np.empty((len(left), len(right))), np.empty_like(weight)
    for a in range(len(left)):
        for i in range(len(weight)):
            weighted[i] = weight[i] * np.float32(left[a, i])
        for b in range(len(right)):
            total, mask = np.float32(0), right[b]
            for i in range(len(weight)):
                total += weighted[i] * np.float32(mask[i])
            sums[a, b] = total
    return sums


@summing_kernel
def _margin(masks: Codes, votes: Floats) -> Floats:
    margin = np.zeros(masks.shape[1])
    for a in range(len(masks)):
        for i in range(len(margin)):
            margin[i] += votes[a] * masks[a, i]
    return margin


def _softplus(x: Floats) -> Floats:
    return np.asarray(np.maximum(x, 0) + np.log(1 + np.exp(-np.abs(x))))


class Search:
    """A short model under construction. Term 0 has no tests, and its vote is the intercept."""

    def __init__(self, lesson: Lesson, limits: Limits, rng: np.random.Generator) -> None:
        space, target, weight, stands_for, self.support = lesson
        self.space, self.target, self.weight, self.limits = space, target, weight, limits
        self.state, self.order = generator_state(rng), np.arange(len(space.categorical))
        self.rows = np.arange(len(target), dtype=np.uint32)
        self.stats = np.ones((len(target), 4), np.float32)
        self.stats[:, COUNT] = stands_for
        self.hist = np.empty((space.starts[-1], 4), np.float32)
        self.width = int(np.diff(space.starts).max())
        share = np.average(target, weights=weight)
        self.refit([Term((), 0, covered(space, ()))], np.array([np.log(share / (1 - share))]))

    def refit(self, terms: list[Term], votes: Floats) -> None:
        """Take these terms, and find their votes together by Newton's method."""
        masks = np.array([term.mask for term in terms])
        ridge = np.append(1e-9, np.full(len(terms) - 1, _RIDGE))

        def loss_at(votes: Floats) -> tuple[float, Floats]:
            margin = _margin(masks, votes)
            fit = (self.weight * (_softplus(margin) - self.target * margin)).sum()
            return float(fit + (ridge * votes**2).sum() / 2), margin

        (loss, margin), gain = loss_at(votes), np.inf
        while True:
            chance = sigmoid(margin)
            self.g = (self.weight * (self.target - chance)).astype(np.float32)
            self.h = (self.weight * chance * (1 - chance)).astype(np.float32)
            if gain < 0.05:
                break
            self.inverse = np.linalg.inv(_cross(masks, masks, self.h) + np.diag(ridge))
            step = self.inverse @ (_cross(masks[:1], masks, self.g)[0] - ridge * votes)
            step /= max(1.0, np.abs(step).max() / 3)
            while (trial := loss_at(votes + step))[0] > loss + 1e-6:
                step /= 2
            votes, gain, (loss, margin) = votes + step, loss - trial[0], trial
        self.terms, self.votes, self.masks = terms, votes, masks
        self.margin, self.loss = margin, loss
        for k, term in enumerate(terms):
            if term.sign * votes[k] < 0 and any(self.space.direction[f] for f, _ in term.tests):
                self.remove(k)  # it now votes against its own monotone conditions
                break

    def remove(self, k: int) -> None:
        # The other votes take over what they can of this one.
        votes = self.votes - self.inverse[k] * self.votes[k] / max(self.inverse[k, k], 1e-12)
        self.refit(self.terms[:k] + self.terms[k + 1 :], np.delete(votes, k))

    def remove_weakest(self) -> None:
        worth = self.votes**2 / np.maximum(np.diag(self.inverse), 1e-12)
        self.remove(1 + int(np.argmin(worth[1:])))

    def _candidates(self, count: int) -> list[Term]:
        """Rules grown on the gradient, each from its own draw of columns and cuts."""
        limits, found = self.limits, {}
        scale = Scale(float(self.h.sum()), 0.5, limits.ridge, limits.min_support)
        features = np.zeros(limits.max_conditions, np.int64)
        passes = np.zeros((limits.max_conditions, self.width), np.uint8)
        self.stats[:, H] = self.h
        for sign in (1, -1):
            self.stats[:, G] = sign * self.g
            for _ in range(count // 2):
                size = grow(
                    self.space, self.rows, self.stats, sign, limits, scale,
                    self.state, self.hist, self.order, features, passes,
                )  # fmt: skip
                tests = tuple((int(features[k]), passes[k].tobytes()) for k in range(size))
                if tests:
                    found[tests] = Term(tests, sign, covered(self.space, tests))
        return list(filter(self._is_supported, found.values()))

    def _is_supported(self, term: Term) -> bool:
        """The search only estimates a rule's rows from the sample, so a near case is counted."""
        least = self.limits.min_support
        return bool(np.count_nonzero(term.mask) >= least or self.support(term.tests) >= least)

    def add(self, count: int) -> bool:
        """Add the best of some new rules. Returns whether any was worth adding."""
        if not (candidates := self._candidates(_CANDIDATES)):
            return False
        masks = np.array([term.mask for term in candidates])
        shared, g = _cross(masks, self.masks, self.h), _cross(self.masks[:1], masks, self.g)[0]
        own = shared[:, 0] - np.einsum("ij,jk,ik->i", shared, self.inverse, shared)
        gain = g**2 / (np.maximum(own, 0) + self.limits.ridge)
        known = {term.mask.tobytes() for term in self.terms}
        fresh = {candidates[k].mask.tobytes(): k for k in np.argsort(gain) if gain[k] > 0.2}
        best = sorted((k for key, k in fresh.items() if key not in known), key=lambda k: -gain[k])
        terms = [candidates[k] for k in best[:count]]
        self.refit(self.terms + terms, np.append(self.votes, np.zeros(len(terms))))
        return bool(terms)

    def polish(self, positions: range) -> None:
        """With the votes fixed, replace, add or drop conditions wherever the loss falls."""
        terms, margin = list(self.terms), self.margin
        for k in positions:
            vote = self.votes[k]
            without = margin - vote * terms[k].mask
            saved = self.target * vote + _softplus(without) - _softplus(without + vote)
            term = self._best_form(terms[k], 1 if vote > 0 else -1, self.weight * saved)
            others = terms[:k] + terms[k + 1 :]
            repeats = any(np.array_equal(term.mask, other.mask) for other in others)
            if not repeats and self._is_supported(term):
                terms[k], margin = term, without + vote * term.mask
        self.refit(terms, self.votes)

    def _best_form(self, term: Term, sign: int, saved: Floats) -> Term:
        """`saved` is the loss that each row saves if the rule covers it."""
        space, tests = self.space, list(term.tests)
        limits = self.limits._replace(n_cuts=self.width)
        self.stats[:, G], self.stats[:, H] = saved, 0
        passes = np.zeros(self.width, np.uint8)
        for turn in range(limits.max_conditions):
            worth = float((saved * covered(space, tests)).sum())
            # Each condition in turn, first to last, and then a new one if there is room.
            held = tests if len(tests) < limits.max_conditions and turn >= len(tests) else tests[1:]
            rows = np.flatnonzero(covered(space, held).view(np.bool_)).astype(np.uint32)
            if 0 < len(held) < len(tests) and saved[rows].sum() > worth - _TOLL:
                tests = held
                continue
            free = np.setdiff1d(self.order, [f for f, _ in held])
            histogram(space.codes, rows, self.stats, free, space.starts, self.hist)
            # Without a Hessian the gain is the square of the loss saved.
            scale = Scale(np.inf, 2 * _TOLL * max(worth, 1.0), 1.0, limits.min_support)
            f, gain = best_condition(
                space, self.hist, free, sign, limits, scale, self.state, passes
            )
            if f >= 0 and gain**0.5 > max(worth, 0) + _TOLL * (1 + (held is tests)):
                tests = [*held, (int(f), passes.tobytes())]
            elif held is not tests:
                tests = [*held, tests[0]]
        mask = covered(space, tests)
        for test in list(tests):
            others = [other for other in tests if other != test]
            if others and np.array_equal(covered(space, others), mask):
                tests = others
        return Term(tuple(tests), sign, mask)


def shorten(
    lesson: Lesson, size: int, limits: Limits, rng: np.random.Generator
) -> tuple[float, list[tuple[tuple[Test, ...], float]]]:
    """The intercept, and at most `size` rules with their votes."""
    search, failures = Search(lesson, limits, rng), 0
    while len(search.terms) <= size and failures < 3:
        before = len(search.terms)
        search.add(min(1 + before // 25, size + 1 - before))
        failures += len(search.terms) <= before
        search.polish(range(before, len(search.terms)))
    best = search.loss, search.terms, search.votes
    for _ in range(_PASSES):
        search.polish(range(1, len(search.terms)))
        for _ in range(_SWAPS):
            if search.add(1):
                search.polish(range(len(search.terms))[1:][-1:])
            while len(search.terms) > size + 1:
                search.remove_weakest()
            if search.loss < best[0]:
                best = search.loss, search.terms, search.votes
    _, terms, votes = best
    return float(votes[0]), [(t.tests, float(v)) for t, v in zip(terms[1:], votes[1:], strict=True)]
