import gzip

import pytest

import rareboost as rb
from rareboost.files.formats import delimited_rows

pytestmark = pytest.mark.filterwarnings("ignore:.*is not Unicode")
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
WESTERN = ["plain", "é", "Größe", "€", "“it’s”", "Œuvre – ÿ", "ÀÉÎÕÜ", "#%@!", "coding: cp1252 é"]
# The last two are also valid Windows-1252, where they would be other words.
OTHER = ["東京", "Москва", "Łódź", "👩\u200d👩\u200d👧", "Ã©tÃ©", "â€™"]


@pytest.mark.parametrize(
    ("word", "encoding"),
    [(word, encoding) for word in WESTERN + OTHER for encoding in UNICODE]
    + [(word, "cp1252") for word in WESTERN],
)
def test_a_table_of_two_rows_is_decoded(read, word, encoding):
    for end in ("\n", "\r\n", "\r"):
        content = f"n,w{end}1,{word}{end}2,b{end}".encode(encoding)
        assert read(content) == read(gzip.compress(content)) == {"n": [1, 2], "w": [word, "b"]}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("batch_bytes", [1 << 16, 1 << 24])
def test_one_accent_far_into_a_file_is_decoded(read, monkeypatch, encoding, batch_bytes):
    monkeypatch.setattr(delimited_rows, "BATCH_BYTES", batch_bytes)
    text = "n,w\n" + "1,plain\n" * 80_000 + "2,café\n3,plain\n"
    assert read(text.encode(encoding))["w"][-2:] == ["café", "plain"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_is_no_part_of_the_first_cell(read, encoding):
    found = read("007,a\n12,b\n".encode(encoding), header=False)
    assert found == {"column_1": ["007", "12"], "column_2": ["a", "b"]}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_a_names_file_is_decoded_as_its_data_is(read, write, encoding):
    write("yes, no.\nété: café, thé.\n".encode(encoding), "menu.names")
    assert read("thé, no.\n".encode(encoding), "menu.data") == {"été": ["thé"], "class": ["no"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\né,".encode() + "é\n".encode("cp1252"), "line 2: the text is neither"),
        ("a,b\n1,東京".encode()[:-1] + b"\n", "line 2: the text is neither"),
        ("\ufeffa,b\n1,".encode() + "é\n".encode("cp1252"), "the text is neither"),
        ("a,b\n1,、\n".encode("shift_jis"), "line 2: the text is neither"),
        ("a,b\n1,2\n".encode("utf-16")[:-1], "truncated, or not utf-16 text"),
    ],
    ids=["mixed in a line", "cut character", "wrong mark", "shift_jis", "truncated utf-16"],
)
def test_text_that_would_be_garbled_is_refused(read, content, message):
    with pytest.raises(rb.RareBoostError, match=f"{message}.*--encoding"):
        read(content)


@pytest.mark.parametrize("start", ["n,w\n" + "1,plain\n" * 3, '{"n": 1, "w": "plain"}\n' * 4])
def test_text_that_is_not_unicode_is_announced_once(read, monkeypatch, recwarn, start):
    monkeypatch.setattr(delimited_rows, "BATCH_BYTES", 20)
    row = "2,Kraków\n" if start[0] == "n" else '{"n": 2, "w": "Kraków"}\n'
    text = start + row * 9
    assert read(text)["w"][-1] == read(text.encode("cp1250"), encoding="cp1250")["w"][-1]
    assert not recwarn
    with pytest.warns(rb.RareBoostWarning, match="1252: line 5 holds 'Kraków'.*--encoding") as said:
        read(text.encode("cp1250"))
    assert len(said) == 1


def test_the_encoding_option_applies_to_a_names_file_too(read, write):
    write("yes, no.\ncity: Łódź, Brno.\n".encode("cp1250"), "cities.names")
    assert read("Łódź, no.\n".encode("cp1250"), "cities.data", encoding="cp1250")["city"] == [
        "Łódź"
    ]
