"""Excel's workbooks: merged cells, other dialects, and small files that stand for huge tables."""

import io
import zipfile

import openpyxl
import pytest

from transformers_mpdrg.chat import limits
from transformers_mpdrg.chat.errors import ChatError

HELLO = [["speaker", "text"], ["ana", "hello"]]


def workbook(rows, merged=(), replace=None, more_files=None):
    book, saved, edited = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(saved)
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(edited, "w", zipfile.ZIP_DEFLATED) as new:
        for name, xml in ({name: old.read(name).decode() for name in old.namelist()} | (more_files or {})).items():
            for before, after in (replace or {}).items():
                xml = xml.replace(before, after)
            new.writestr(name, xml)
    return edited.getvalue()


def with_rows(xml, **options):
    return workbook(HELLO, replace={"</sheetData>": f"{xml}</sheetData>"}, **options)


def test_a_merged_cell_counts_for_each_of_its_rows(read):
    rows = [
        [],
        [None, "Our chat"],
        [None, "channel", "speaker", "text", "likes"],
        [None, "help", "ana", "one"],
        [None, None, None, "two", "bo"],
        [None, None, None, None, "cy"],
        [None, None, "bo", "three"],
        [None, "dev", None, "nobody's"],
    ]
    chat = read(workbook(rows, ["B2:E2", "B4:B7", "C4:C6", "D5:D6"]), "chat.xlsx")
    assert [(m["conversation"], m["speaker"], m["text"]) for m in chat] == [
        ("help", "ana", "one"),
        ("help", "ana", "two"),
        ("help", "bo", "three"),
        ("dev", "", "nobody's"),
    ]


def test_strict_open_xml(read):
    usual, strict = "http://schemas.openxmlformats.org/", "http://purl.oclc.org/ooxml/"
    names = {
        f"{usual}spreadsheetml/2006/main": f"{strict}spreadsheetml/main",
        f"{usual}officeDocument/2006/relationships": f"{strict}officeDocument/relationships",
        't="n"><v>7</v>': 't="d"><v>2024-01-30T09:00:00</v>',
    }
    (message,) = read(workbook([["speaker", "text", "time"], ["ana", "a_x000D_b", 7]], replace=names), "chat.xlsx")
    assert (message["text"], message["time"]) == ("a\rb", 1706605200)


def test_far_cells_that_are_empty_cost_nothing(read):
    rows = "".join(f'<row r="{row}"><c r="XFD{row}"/></row>' for row in (3, 500_000, 1_048_576))
    assert len(read(with_rows(rows), "chat.xlsx")) == 1


@pytest.mark.parametrize(
    ("xml", "problem"),
    [
        ('<row r="5000000"><c r="A5000000"/></row>', "Excel's limit"),
        (f'<row r="3">{"<c/>" * 20_000}</row>', "Excel's limit"),
        ('<row r="1000000"><c r="Z1000000"><v>1</v></c></row>', "limit of 5,000,000 cells"),
        (f'<row r="1000000">{"<c/>" * 30}<c><v>1</v></c></row>', "limit of 5,000,000 cells"),
    ],
    ids=["far row", "long row", "far value", "far value with no address"],
)
def test_a_huge_sheet_in_a_small_file_is_refused(read, xml, problem):
    with pytest.raises(ChatError, match=f"chat.xlsx.*{problem}"):
        read(with_rows(xml), "chat.xlsx")


def test_a_long_text_in_many_cells_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "COMPRESSION_RATIO_ABOVE_BYTES", 10**6)
    texts = {"xl/sharedStrings.xml": f"<sst><si><t>{'x' * 30_000}</t></si></sst>"}
    with pytest.raises(ChatError, match="its text is over the limit"):
        read(with_rows('<row><c t="s"><v>0</v></c></row>' * 1000, more_files=texts), "chat.xlsx")
