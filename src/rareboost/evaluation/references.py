"""The scikit-learn reference models of `compare`, with thresholds tuned as rareboost's are."""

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
from rareboost.model.thresholds import daily
from rareboost.model.thresholds.single_threshold import tune_threshold
from rareboost.model.training import Setting, TrainingInfo
from rareboost.table.values import Bools, Categories, Floats, Ints

_MAX_CATEGORIES = 250  # of one column; the rest share a code


class EncodedData(NamedTuple):
    """The features that the rule learners get, with categories as codes."""

    X: Floats
    categorical: Bools
    rare: Bools
    weight: Floats
    times: Floats | None = None  # in seconds, if they are dates

    def take(self, rows: Ints) -> "EncodedData":
        times = None if self.times is None else self.times[rows]
        return EncodedData(
            self.X[rows], self.categorical, self.rare[rows], self.weight[rows], times
        )


class FittedReference(NamedTuple):
    margin: Callable[[Floats], Floats]
    size: int


def encode(features: FeatureTable, rare: Bools, weight: Floats) -> EncodedData:
    columns = [features[feature] for feature in features.learnable()]
    X = np.empty((features.n_rows, len(columns)))
    for j, column in enumerate(columns):
        # Neither learner takes an infinity, or a number whose square is one.
        X[:, j] = column.codes if isinstance(column, Categories) else column.clip(-1e30, 1e30)
    return EncodedData(X, np.array([isinstance(c, Categories) for c in columns]), rare, weight)


def _logistic(data: EncodedData, seed: int) -> FittedReference:
    X, categorical, rare, weight, _ = data
    fill = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", max_categories=_MAX_CATEGORIES), categorical),
        (make_pipeline(fill, StandardScaler()), ~categorical),
    )
    balanced = weight * len(X) / (2 * np.bincount(rare, weight)[rare.astype(np.intp)])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fit = LogisticRegression(max_iter=1000).fit(encoder.fit_transform(X), rare, balanced)
    return FittedReference(make_pipeline(encoder, fit).decision_function, fit.coef_.size)


def _booster(data: EncodedData, seed: int) -> FittedReference:
    X, categorical, rare, weight, _ = data
    codes = OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=_MAX_CATEGORIES
    )
    numeric = ~categorical & ~np.isnan(X).all(0)
    encoder = make_column_transformer((codes, categorical), ("passthrough", numeric))
    fit: Any = HistGradientBoostingClassifier(
        categorical_features=np.arange(categorical.sum() + numeric.sum()) < categorical.sum(),
        early_stopping="auto" if rare.sum() >= 10 else False,
        l2_regularization=1.0,  # without it, leaves of a few rare rows overshoot
        random_state=seed % 2**32,
    )
    # With weights, scikit-learn takes many times longer to bin the columns.
    scaled = weight / weight.mean() if np.ptp(weight) else None
    fit.fit(encoder.fit_transform(X), rare, sample_weight=scaled)
    return FittedReference(make_pipeline(encoder, fit).decision_function, fit.n_iter_)


REFERENCES = {"logistic": (_logistic, "coefficient"), "histogram_booster": (_booster, "tree")}


def fit_reference(
    name: str, data: EncodedData, folds: list[Fold], measure: Measure | None, seed: int
) -> tuple[FittedReference, float]:
    """The fitted learner, and its threshold from out-of-fold margins."""
    fit = REFERENCES[name][0]
    final = fit(data, seed)
    if measure is None:
        return final, 0.0
    if folds:
        rows = np.concatenate([fold.validation for fold in folds])
        oof = [fit(data.take(f.train), seed).margin(data.X[f.validation]) for f in folds]
        margin = np.concatenate(oof)
    else:
        rows, margin = np.arange(len(data.X)), final.margin(data.X)
    calibration, curve = calibrate(margin, data.rare[rows], data.weight[rows])
    settings: dict[str, Setting] = {}
    if measure.per_day and data.times is not None:
        settings |= daily.volume_settings(data.times, data.weight)
        settings[daily.RECENT_SHARES] = daily.recent_shares(data.times, rows, margin, data.weight)
    training = TrainingInfo(
        name, settings, "", len(data.X), curve.n_rare, "", "validation rows", curve, curve
    )
    return final, tune_threshold(training, calibration, measure)[0].margin
