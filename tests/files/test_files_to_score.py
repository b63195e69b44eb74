"""Files that are written in another way than the training file was."""

import pytest

import rareboost as rb

RATES = [1 + i * 7 % 40 for i in range(80)]
LABELS = ["yes" if rate > 32 else "no" for rate in RATES]


@pytest.fixture
def files(write, workbook):
    """One table of rates from 1% to 40%, as text and as a sheet in each style."""
    rows = list(zip(RATES, LABELS, strict=True))

    def sheet(style):
        cells = {"C1": "rate", "D1": "y"}
        for i, (rate, label) in enumerate(rows, 2):
            cells |= {f"C{i}": (rate / 100, style), f"D{i}": label}
        return write(workbook(notes={}, data=cells), f"rates{style}.xlsx")

    text = "rate,y\n" + "".join(f"{rate}%,{label}\n" for rate, label in rows)
    return {"text": write(text, "rates.csv"), **{style: sheet(style) for style in (1, 2, 3)}}


@pytest.fixture
def fit(cli, tmp_path):
    def fitted(path):
        model = tmp_path / "model.json"
        cli("fit", path, "--target", "y", "--method", "ripper", "-o", model)
        return model

    return fitted


@pytest.mark.parametrize(("trained", "other"), [("text", 1), ("text", 2), (1, "text")])
def test_per_cents_on_another_scale_get_a_warning(cli, fit, files, trained, other):
    model = fit(files[trained])
    same = cli("predict", model, files[trained])
    assert [line.split(",")[-1] for line in same.out.split()[1:]] == LABELS
    assert same.err == ""
    mixed = cli("predict", model, files[other])
    assert mixed.err.count("Column 'rate' holds numbers on another scale") == 1
    assert "in 80 rows" in mixed.err


def test_a_few_per_cents_on_another_scale_get_a_warning(cli, fit, files, write):
    result = cli("predict", fit(files[1]), write("rate,n\n12%,1\n"))
    assert result.code == 0
    assert "another scale than in training, such as 12, in 1 row" in result.err


def test_a_file_read_by_the_schema_is_checked_when_it_is_scored(fit, files, recwarn):
    model = rb.load(fit(files["text"]))
    same, other = (rb.read_table(files[style], schema=model.schema) for style in ("text", 1))
    assert model.predict(same).tolist() == LABELS
    assert not recwarn
    with pytest.warns(rb.RareBoostWarning, match=r"another scale .* such as 0\.21"):
        model.predict(other)


@pytest.mark.parametrize(
    ("trained", "written"),
    [(("1", "0"), ("True", "False")), (("true", "false"), ("Y", "N")), (("Yes", "No"), ("1", "0"))],
)
def test_truth_values_match_however_they_are_spelled(cli, fit, write, trained, written):
    model = fit(write("v,y\n" + "{0},yes\n{1},no\n{1},no\n".format(*trained) * 20))
    result = cli("predict", model, write("v,n\n{},1\n{},1\n".format(*written)))
    assert ([line.split(",")[-1] for line in result.out.split()[1:]], result.err) == (
        ["yes", "no"],
        "",
    )


@pytest.mark.parametrize(
    ("label", "warned"),
    [
        ("gift card.", True),
        ("gift\u00a0card", True),
        ("ｇｉｆｔ card", True),
        (" Gift Card", False),
        ("travel", False),
    ],
)
def test_a_label_that_only_looks_like_a_trained_one_gets_a_warning(cli, fit, write, label, warned):
    model = fit(write("shop,y\n" + "gift card,yes\nfood,no\nfuel,no\n" * 20))
    result = cli("predict", model, write(f"shop,n\n{label},1\n"))
    assert ("looks like 'gift card'" in result.err) == warned
    assert result.out.endswith("yes\n") == (label == " Gift Card")
