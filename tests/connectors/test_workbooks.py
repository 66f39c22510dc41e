import datetime as dt
import zipfile
from decimal import Decimal

import openpyxl
import pytest
import xlwt
from openpyxl.chart import BarChart, Reference

import lakewright
from tests.support.tools import codes, failure, parquet, rows, write

TABLE = [
    ["name", "day", "amount", "code"],
    ["Åse", dt.date(2025, 3, 14), 1234.5, "007"],
    ["Bo", dt.date(2025, 4, 1), -7, "12"],
]
CLEAN = [
    ("Åse", dt.date(2025, 3, 14), Decimal("1234.5"), "007"),
    ("Bo", dt.date(2025, 4, 1), -7, "12"),
]


def workbook(name="book.xlsx", **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, lines in sheets.items():
        sheet = book.create_sheet(title)
        for line in lines:
            sheet.append(line)
    book.save(name)
    return name


@pytest.mark.parametrize(
    "lines",
    [
        TABLE,
        [["Sales report"], [], *TABLE, [], ["Source: the ledger"]],
        [[], *([None, *line] for line in TABLE)],
        [TABLE[0], TABLE[1], [], TABLE[2], [None, None, "rounded"]],
        [["made", "by", "hand"], *TABLE],
    ],
)
def test_sheets_as_people_lay_them_out_give_the_same_table(lines):
    record = lakewright.peek(workbook(sales=lines))
    assert (record.result.columns, rows(record)) == (TABLE[0], CLEAN)
    assert ("rows_skipped" in codes(record)) == (lines != TABLE)


def test_a_sheet_and_a_range_can_be_chosen():
    name = workbook(first=[["x"], [1]], second=TABLE)
    assert rows(lakewright.peek(name)) == [("first", "x"), ("second", "name, day, amount, code")]
    assert "second" in failure(lakewright.copy, name, "out.csv").message
    assert rows(lakewright.peek(name, table="Second", options={"range": "C1:D2"})) == [CLEAN[0][2:]]


def test_errors_and_formulas_without_results_are_not_hidden():
    record = lakewright.peek(workbook(s=[["a", "b"], [1, "#DIV/0!"], [2, "=A3*2"]]))
    assert (rows(record), codes(record)) == ([(1, "#DIV/0!"), (2, None)], {"unsaved_formulas"})


def test_text_stays_text_and_values_get_excels_own_types():
    sent = {"=name": ["=1+1", "_x0041_\x01"], "day": [dt.date(2025, 1, 2), None], "n": [1.5, 2]}
    lakewright.copy(parquet("in.parquet", sent), "out.xlsx", as_="data")
    sheet = openpyxl.load_workbook("out.xlsx")["data"]
    assert [(cell.value, cell.data_type) for cell in sheet[2]] == [
        ("=1+1", "s"),
        (dt.datetime(2025, 1, 2), "d"),
        (1.5, "n"),
    ]
    assert lakewright.peek("out.xlsx").to_arrow().to_pydict() == sent


def test_other_sheets_keep_their_bytes_and_a_chart_is_never_lost():
    book = openpyxl.load_workbook(workbook(mine=[["n"], [1], ["=A2*2"]]))
    chart = BarChart()
    chart.add_data(Reference(book["mine"], 1, 1, 1, 2))
    book["mine"].add_chart(chart)
    book.save("book.xlsx")

    def theirs():
        with zipfile.ZipFile("book.xlsx") as archive:
            return [
                archive.read(f"xl/{part}1.xml") for part in ("worksheets/sheet", "charts/chart")
            ]

    before, source = theirs(), write("in.csv", "a\n1\n")
    for _ in range(2):
        lakewright.copy(source, "book.xlsx", as_="loaded")
    assert failure(lakewright.copy, source, "book.xlsx", as_="mine").code == "not_owner"
    for mode in ("replace", "append"):
        error = failure(lakewright.copy, source, "book.xlsx", as_="mine", mode=mode, overwrite=True)
        assert error.code == "unusual_destination"
    assert theirs() == before and openpyxl.load_workbook("book.xlsx").sheetnames == [
        "mine",
        "loaded",
    ]


def test_what_a_sheet_cannot_hold_is_refused():
    assert (
        failure(lakewright.copy, parquet("in.parquet", {"t": ["x" * 40_000]}), "out.xlsx").code
        == "over_limit"
    )
    assert (
        failure(lakewright.copy, write("a.csv", "a\n1"), "out.xlsx", as_="a/b").code
        == "bad_table_name"
    )
    assert failure(lakewright.peek, write("not.xlsx", "a,b\n")).code == "unreadable_file"


def test_the_old_binary_format():
    book = xlwt.Workbook()
    sheet = book.add_sheet("old")
    for number, line in enumerate(TABLE):
        for column, value in enumerate(line):
            is_day = isinstance(value, dt.date)
            sheet.write(
                number,
                column,
                value,
                xlwt.easyxf(num_format_str="YYYY-MM-DD" if is_day else "General"),
            )
    book.save("old.xls")
    assert rows(lakewright.peek("old.xls")) == CLEAN
