import csv
import io
import json
from pathlib import Path

import pytest

from mpdrg.cli import main

EXPORT = ["rate", "export", "contexts.jsonl", "alpha=a.txt", "beta=b.txt", "--key", "key.json", "-o", "sheet.csv"]
MARKS = {"true": "1111", "fair": "1100", "poor": "0100"}


def write_inputs(true, alpha, beta, text="wifi drops"):
    context = [{"id": "0", "speaker": "ana", "text": text}, {"id": "1", "speaker": text, "text": "hm, café"}]
    rows = [{"messages": context, "addressee": 0, "speaker": text, "response": response} for response in true]
    for name, values in {"contexts.jsonl": rows, "a.txt": alpha, "b.txt": beta}.items():
        objects = (value if isinstance(value, dict) else {"response": value} for value in values)
        Path(name).write_text("\n".join(map(json.dumps, objects)))


def read_sheet(delimiter=","):
    with open("sheet.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


def fill(name, rows, marks=MARKS, encoding="utf-8", spell=str, above="", **dialect):
    text = io.StringIO()
    filled = [row[:6] + [spell(mark) for mark in marks[row[5].split()[0]]] for row in rows[1:]]
    csv.writer(text, **dialect).writerows([rows[0], *filled])
    Path(name).write_bytes((above + text.getvalue()).encode(encoding))
    return name


@pytest.fixture
def sheet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_inputs(*([f"{word} {index}" for index in range(20)] for word in MARKS))
    assert main([*EXPORT, "--num_items", "10"]) == 0
    return read_sheet()


@pytest.fixture
def score(capsys):
    def run(*sheets):
        status = main(["rate", "score", *sheets, "--key", "key.json"])
        out, err = capsys.readouterr()
        return err if status else json.loads(out)

    return run


def test_the_sheet_is_blind_shuffled_and_repeatable(sheet):
    assert len(sheet) == 31
    assert not any(name in str(sheet) for name in ("alpha", "beta", "reference"))
    assert len({number % 3 for number, row in enumerate(sheet) if row[5].startswith("true")}) > 1
    assert all(len({row[5].split()[1] for row in sheet[start : start + 3]}) == 1 for start in range(1, 31, 3))
    assert sheet[1][3] == "[1] ana: wifi drops"
    assert main([*EXPORT, "--num_items", "10", "--overwrite"]) == 0
    assert read_sheet() == sheet


def test_an_existing_key_is_kept(sheet):
    key = Path("key.json").read_text()
    assert main([*EXPORT[:-1], "other.csv"]) == main([*EXPORT[:-1], "key.json", "--overwrite"]) == 1
    assert Path("key.json").read_text() == key
    assert not Path("other.csv").exists()


def test_scores(sheet, score):
    result = score(fill("one.csv", sheet), fill("two.csv", sheet, MARKS | {"true": "1110", "fair": "1111"}))
    summary = {name: [row[key] for key in ("score", "relevance", "best")] for name, row in result["systems"].items()}
    assert summary == {"reference": [3, 100, 50], "alpha": [2.5, 100, 50], "beta": [1, 0, 0]}
    assert (result["num_raters"], result["num_items"]) == (2, 10)
    assert result["kappa"] == pytest.approx((2 / 3 - 14 / 36) / (1 - 14 / 36))


@pytest.mark.parametrize(
    "saving",
    [
        {"delimiter": ";", "encoding": "cp1252", "spell": "{},00".format},
        {"delimiter": "\t", "encoding": "utf-16", "spell": {"1": "TRUE", "0": "FALSE"}.get},
        {"lineterminator": "\r", "quoting": csv.QUOTE_ALL},
        {"above": "sep=,\r\nMy ratings,,\r\n\r\n", "quoting": csv.QUOTE_ALL, "spell": {"1": " Yes", "0": "no"}.get},
    ],
)
def test_sheets_are_read_as_spreadsheets_save_them(sheet, score, saving):
    assert score(fill("saved.csv", [sheet[0], *sheet[:0:-1]], **saving)) == score(fill("plain.csv", sheet))


def test_a_rater_may_leave_out_whole_items_only(sheet, score):
    assert score(fill("some.csv", sheet[:7]))["num_items"] == 2
    assert "item 2" in score(fill("cut.csv", sheet[:6]))


def test_bad_sheets_are_refused(sheet, score):
    assert "holds no ratings" in score("sheet.csv")
    assert "fluency: found '3'" in score(fill("bad.csv", sheet, MARKS | {"poor": "0300"}))
    assert "no response is marked best" in score(fill("bad.csv", sheet, MARKS | {"true": "1110"}))
    assert "appears twice" in score(fill("bad.csv", sheet + sheet[1:]))
    assert "once" in score(fill("good.csv", sheet), "./good.csv")
    assert main([*EXPORT, "--seed", "1", "--overwrite"]) == 0
    assert "own --key" in score("good.csv")


def test_equal_responses_share_a_row_and_the_vote(sheet, score):
    write_inputs(["true"], ["true"], ["poor"])
    assert main([*EXPORT, "--overwrite"]) == 0
    assert len(read_sheet()) == 3
    assert [row["best"] for row in score(fill("one.csv", read_sheet()))["systems"].values()] == [50, 50, 0]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_cell_is_a_formula(sheet, delimiter):
    write_inputs(["=1+1", "@SUM(1)"], [" +1", "a;=1+1;b"], ["\t-1", 'a;"=1",=2\n=3'], text="=2+2")
    assert main([*EXPORT, "--overwrite"]) == 0
    assert not [cell for row in read_sheet(delimiter) for cell in row if cell.lstrip().startswith(tuple("=+-@"))]
    assert "'=1+1" in [row[5] for row in read_sheet()]


def test_unequal_inputs_are_refused(sheet, capsys):
    write_inputs(["a", "b"], ["a", "b"], ["a"])
    assert main([*EXPORT, "--overwrite"]) == 1
    assert "beta has 1 responses for 2 contexts" in capsys.readouterr().err
    assert read_sheet() == sheet
