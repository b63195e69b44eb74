"""Two familiar learners to hold the methods against, given the same help with their threshold."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from rareboost.features.feature_set import FeatureTable
from rareboost.learn.finish import calibrate
from rareboost.learn.folds import Fold
from rareboost.measures import Measure
from rareboost.model.thresholds.measure import tune_threshold
from rareboost.model.training import TrainingInfo
from rareboost.table.values import Categories, Flags, Floats, Rows

_MOST_LABELS = 250  # of one column; the rest share a code


class Matrix(NamedTuple):
    """The features that the rule learners get, with categories as codes."""

    values: Floats
    categorical: Flags


class Fitted(NamedTuple):
    margin: Callable[[Floats], Floats]
    size: int


def matrix_of(features: FeatureTable) -> Matrix:
    columns = [features[feature] for feature in features.definitions]
    values = np.empty((features.n_rows, len(columns)))
    for j, column in enumerate(columns):
        # Neither learner takes an infinity, or a number whose square is one.
        values[:, j] = column.codes if isinstance(column, Categories) else column.clip(-1e30, 1e30)
    return Matrix(values, np.array([isinstance(column, Categories) for column in columns]))


def _logistic(X: Floats, categorical: Flags, rare: Flags, weight: Floats, seed: int) -> Fitted:
    fill = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", max_categories=_MOST_LABELS), categorical),
        (make_pipeline(fill, StandardScaler()), ~categorical),
    )
    balanced = weight * len(X) / (2 * np.bincount(rare, weight)[rare.astype(np.intp)])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        fit = LogisticRegression(max_iter=1000).fit(encode.fit_transform(X), rare, balanced)
    return Fitted(lambda new: fit.decision_function(encode.transform(new)), fit.coef_.size)


def _booster(X: Floats, categorical: Flags, rare: Flags, weight: Floats, seed: int) -> Fitted:
    codes = OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=_MOST_LABELS
    )
    numeric = ~categorical & ~np.isnan(X).all(0)
    encode = make_column_transformer((codes, categorical), ("passthrough", numeric))
    fit: Any = HistGradientBoostingClassifier(
        categorical_features=np.arange(categorical.sum() + numeric.sum()) < categorical.sum(),
        early_stopping="auto" if rare.sum() >= 10 else False,
        l2_regularization=1.0,  # without it, leaves of a few rare rows overshoot
        random_state=seed % 2**32,
    )
    fit.fit(encode.fit_transform(X), rare, sample_weight=weight / weight.mean())
    return Fitted(lambda new: fit.decision_function(encode.transform(new)), fit.n_iter_)


REFERENCES = {"logistic": (_logistic, "coefficient"), "histogram_booster": (_booster, "tree")}


def fit_reference(
    name: str,
    matrix: Matrix,
    rare: Flags,
    weight: Floats,
    rows: Rows,
    inner: list[Fold],
    measure: Measure | None,
    seed: int,
) -> tuple[Fitted, float]:
    """The learner on `rows`, and its threshold from `inner`, which are folds of those rows."""

    def fit(on: Rows) -> Fitted:
        return REFERENCES[name][0](
            matrix.values[on], matrix.categorical, rare[on], weight[on], seed
        )

    final = fit(rows)
    if measure is None:
        return final, 0.0
    if inner:
        judged = rows[np.concatenate([fold.validation for fold in inner])]
        margin = np.concatenate(
            [fit(rows[fold.train]).margin(matrix.values[rows[fold.validation]]) for fold in inner]
        )
    else:
        judged, margin = rows, final.margin(matrix.values[rows])
    calibration, curve = calibrate((margin, rare[judged], weight[judged]))
    training = TrainingInfo(
        name, {}, "", len(rows), curve.n_rare, "", "validation rows", curve, curve
    )
    return final, tune_threshold(training, calibration, measure)[0].margin
