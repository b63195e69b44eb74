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
def test_per_cents_on_another_scale_are_refused(cli, fit, files, trained, other):
    model = fit(files[trained])
    same = cli("predict", model, files[trained])
    assert [line.split(",")[-1] for line in same.out.split()[1:]] == LABELS
    assert same.err == ""
    mixed = cli("predict", model, files[other])
    assert (mixed.code, mixed.out) == (2, "")
    assert "column 'rate' is in per cent" in mixed.err


def test_a_few_per_cents_on_another_scale_get_a_warning(cli, fit, files, write):
    result = cli("predict", fit(files[1]), write("rate,n\n12%,1\n"))
    assert result.code == 0
    assert "12% is read as 12 here" in result.err


def test_a_schema_alone_cannot_tell_the_scale_so_it_warns(fit, files, recwarn):
    schema = rb.load(fit(files["text"])).schema
    rb.read_table(files[3], schema=schema)
    assert not recwarn
    with pytest.warns(rb.RareBoostWarning, match=r"read as 0\.12 here, but as 12"):
        assert rb.read_table(files[1], schema=schema)["rate"][0] == 0.01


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
