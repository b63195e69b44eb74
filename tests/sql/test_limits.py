"""The size of a long model's query, and the warnings when an engine cannot take it."""

import warnings

import pytest
from random_models import model_of

from rareboost import RareBoostWarning
from rareboost.features.feature import Feature
from rareboost.model.conditions import Among, Range
from rareboost.model.rule_set import RuleSet
from rareboost.model.stages import Rule, Stage, on_grid
from rareboost.table.schema import Column

JOBS = ("Sales representative", "Machine operator", "Self-employed")


def long_model(n_rules, n_numbers=4):
    """Missing passes half of the conditions."""
    numbers = [Feature(f"total_transaction_amount_{i}") for i in range(n_numbers)]
    tests = [Range(x, 12.5, 250.0, missing=i % 2 == 0) for i, x in enumerate(numbers)]
    tests.append(Among(Feature("job"), JOBS, missing=True))
    rules = (Rule(i, tuple(tests), on_grid(0.1 + i / 1e6)) for i in range(n_rules))
    columns = [*(Column(x.column, "numeric") for x in numbers), Column("job", "categorical")]
    return model_of(columns, RuleSet(0.0, tuple(Stage((rule,)) for rule in rules)))


def test_a_long_model_takes_few_characters_for_each_condition():
    with warnings.catch_warnings(action="error"):
        query = long_model(1000).to_sql("p", "bigquery")
    assert len(query) < 170_000
    assert query.count("machine operator") == 1


@pytest.mark.parametrize(
    ("dialect", "size", "message"),
    [
        ("bigquery", (2000, 4), "BigQuery allows 256,000 in a view"),
        ("bigquery", (1000, 40), "BigQuery allows 1,024,000 in a query"),
        ("snowflake", (1000, 40), "up to 1,000,000"),
        ("tsql", (500, 40), "SQL Server allows 65,535 in one expression"),
        ("postgres", (1, 1700), "needs 1,701 columns. PostgreSQL allows 1,664"),
    ],
)
def test_a_limit_is_named_with_its_remedy(dialect, size, message):
    with pytest.warns(RareBoostWarning, match=f"{message}.*--max-rules") as caught:
        long_model(*size).to_sql("p", dialect)
    assert len(caught) == 1


def test_sql_server_takes_a_query_just_inside_its_limit():
    with warnings.catch_warnings(action="error"):
        assert long_model(380, 40).to_sql("p", "tsql")
