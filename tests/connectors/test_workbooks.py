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
    name = workbook(s=[["a", "b"], [1, "#DIV/0!"], [2, "=A3*2"], [3, 4]])
    assert failure(lakewright.peek, name).code == "unsaved_formulas"
    record = lakewright.peek(name, options={"unsaved_as_null": True})
    assert (rows(record), codes(record)) == ([(1, None), (2, None), (3, 4)], {"missing_markers"})


def test_merged_cells_and_two_rows_of_names():
    lines = [["Farm", "Field", "Wheat", None, "Oats", None], [None, None, *["ha", "tonnes"] * 2]]
    lines += [["Hill", "a", 1, 2.5, 3, 4], [None, "b", 5, 6.5, 7, 8]]
    book = openpyxl.load_workbook(workbook(s=lines))
    for cells in ("A1:A2", "B1:B2", "C1:D1", "E1:F1", "A3:A4"):
        book["s"].merge_cells(cells)
    book.save("book.xlsx")
    record = lakewright.peek("book.xlsx")
    assert record.result.columns == [
        "Farm",
        "Field",
        "Wheat ha",
        "Wheat tonnes",
        "Oats ha",
        "Oats tonnes",
    ]
    assert rows(record) == [("Hill", "a", 1, 2.5, 3, 4), ("Hill", "b", 5, 6.5, 7, 8)]


def test_codes_versions_and_durations_are_as_the_sheet_shows_them():
    long, short = dt.timedelta(hours=26, minutes=15), dt.timedelta(minutes=5)
    book = openpyxl.load_workbook(
        workbook(s=[["code", "version", "took"], [42, "2.1", long], [1234, "2.10", short]])
    )
    for row in (2, 3):
        book["s"].cell(row, 1).number_format = "0000"
    book.save("book.xlsx")
    assert rows(lakewright.peek("book.xlsx")) == [("0042", "2.1", long), ("1234", "2.10", short)]
    for out in ("out.csv", "out.duckdb"):
        lakewright.copy("book.xlsx", out)
        assert [row[2] for row in rows(lakewright.peek(out))] == ["26:15:00", "0:05:00"]


def test_a_sparse_last_row_is_a_row():
    lines = [["name", "a", "b", "c"], ["x", 1, 2, 3], ["y", 4, 5, 6], ["z", None, "open", None]]
    assert lakewright.peek(workbook(s=lines)).result.row_count == 3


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
