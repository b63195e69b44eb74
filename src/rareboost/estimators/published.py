"""The estimators for RIPPER, and for the seven boosters of Joshi, Kumar and Agarwal."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from rareboost.errors import RareBoostError, check_choice, check_count
from rareboost.estimators.base import RareClassifier
from rareboost.learn.ripper import boosters
from rareboost.learn.ripper.boosting import learn_boosted
from rareboost.learn.ripper.rule_list import learn_ripper
from rareboost.learn.task import Learner
from rareboost.measures import Metric
from rareboost.model.data import decide, features_for
from rareboost.model.decisions import Decided
from rareboost.model.history.attaching import with_history
from rareboost.model.rule_set import RuleSet
from rareboost.partitions.lazy import in_memory
from rareboost.table.schema import Schema
from rareboost.table.table import as_table
from rareboost.table.values import Floats


@dataclass(kw_only=True, eq=False, repr=False)
class RipperClassifier(RareClassifier):
    """Cohen's RIPPER: one ordered list of rules for the rare class.

    Parameters
    ----------
    n_optimizations : int
        Passes in which each rule competes with a revision and a replacement.
    """

    measure: str | Metric | None = None
    n_optimizations: int = 2

    method = "ripper"

    def _learner(self, schema: Schema) -> Learner:
        check_count("n_optimizations", self.n_optimizations, 0)
        return partial(learn_ripper, n_optimizations=self.n_optimizations)


@dataclass(kw_only=True, eq=False, repr=False)
class BoostedRipper(RareClassifier):
    """What the seven boosters share.

    Parameters
    ----------
    n_estimators : int
        Rounds of boosting. With a measure, the inner folds may choose fewer.

    Attributes
    ----------
    trace_ : tuple
        For each round: `rare_vote`, `common_vote`, `z`, and the weights `tp`, `fp`, `tn`, `fn`.
    """

    n_estimators: int = 100

    def _booster(self) -> boosters.Booster:
        raise NotImplementedError

    def _learner(self, schema: Schema) -> Learner:
        check_count("n_estimators", self.n_estimators, 1)
        return partial(learn_boosted, booster=self._booster(), n_estimators=self.n_estimators)

    def _staged(self, X: Any) -> Iterator[Decided]:
        check_is_fitted(self)
        model = self.model_
        rules = model.scorer.as_rules()
        features = features_for(
            model, as_table(in_memory(with_history(model, X, None), model._columns_to_read))
        )
        margin = np.full(features.n_rows, rules.intercept)
        for stage in rules.stages:
            margin = margin + RuleSet(0.0, (stage,)).margin(features)
            yield decide(model, features, margin)

    def staged_decision_function(self, X: Any) -> Iterator[Floats]:
        """`decision_function` after each round, against the final threshold."""
        return map(self._decision, self._staged(X))

    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        """`predict` after each round, at the final threshold."""
        return (self._labels(decided.alert) for decided in self._staged(X))


class RuleAdaBoostClassifier(BoostedRipper):
    """AdaBoost over RIPPER: one vote a round, from its overall error."""

    method = "adaboost"

    def _booster(self) -> boosters.Booster:
        return boosters.ADABOOST


@dataclass(kw_only=True, eq=False, repr=False)
class RareBoost1Classifier(BoostedRipper):
    """RareBoost-1: separate votes for a round's rare and common predictions.

    Parameters
    ----------
    step : "optimal" or "alternative"
        The vote that minimises the normaliser Z, or the paper's smaller alternative.
    """

    step: Literal["optimal", "alternative"] = "optimal"

    method = "rareboost1"

    def _booster(self) -> boosters.Booster:
        check_choice("step", self.step, boosters.RAREBOOST1)
        return boosters.RAREBOOST1[self.step]


class RareBoost2Classifier(BoostedRipper):
    """RareBoost-2: each round keeps the better of the two classes' rule lists, and abstains."""

    method = "rareboost2"

    def _booster(self) -> boosters.Booster:
        return boosters.RAREBOOST2


@dataclass(kw_only=True, eq=False, repr=False)
class SlipperClassifier(BoostedRipper):
    """SLIPPER as Joshi et al. run it: each round, one class's rule list or the default rule.

    Parameters
    ----------
    focus : "rare" or "common"
        The class that the rules describe.
    """

    focus: Literal["rare", "common"] = "rare"

    method = "slipper"

    def _booster(self) -> boosters.Booster:
        check_choice("focus", self.focus, boosters.SLIPPER)
        return boosters.SLIPPER[self.focus]


@dataclass(kw_only=True, eq=False, repr=False)
class CostBoostedRipper(BoostedRipper):
    """What the cost-sensitive boosters share.

    Parameters
    ----------
    cost : float
        What a miss costs, at least 1, where a false alarm costs 1.
    """

    cost: float = 2

    _update: ClassVar[Callable[..., boosters.BoostStep | None]]

    def _booster(self) -> boosters.Booster:
        if not (isinstance(self.cost, Real) and 1 <= self.cost <= 1000):
            raise RareBoostError(f"cost is {self.cost!r}. Give a miss's cost, from 1 to 1,000.")
        return boosters.Booster(("both",), partial(type(self)._update, cost=float(self.cost)))


class AdaCostClassifier(CostBoostedRipper):
    """AdaCost: `cost` enters the exponent of the weight update."""

    method = "adacost"
    _update = boosters.adacost


class CSB1Classifier(CostBoostedRipper):
    """CSB1: misses are multiplied by `cost`, and every round has the same vote."""

    method = "csb1"
    _update = boosters.csb1


class CSB2Classifier(CostBoostedRipper):
    """CSB2: misses are multiplied by `cost`, and rounds vote as in AdaBoost."""

    method = "csb2"
    _update = boosters.csb2
