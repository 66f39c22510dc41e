import datetime as dt
import gzip
import json
from decimal import Decimal
from pathlib import Path

import pytest

import lakewright
from tests.support.tools import codes, failure, rows, write

CLEAN = [
    ("Åse", dt.date(2025, 3, 14), Decimal("1234.50")),
    ("Bo", dt.date(2025, 4, 1), Decimal("-7.25")),
]
BODY = "name,day,amount\nÅse,2025-03-14,1234.50\nBo,2025-04-01,-7.25\n"


def read(text, name="in.csv", **options):
    return lakewright.peek(write(name, text), options=options, max_rows=0)


@pytest.mark.parametrize(
    "text",
    [
        BODY,
        BODY.replace("\n", "\r\n"),
        BODY.replace("\n", "\r"),
        BODY.rstrip(),
        BODY.replace(",", ", "),
        BODY.encode("utf-8-sig"),
        BODY.encode("utf-16"),
        BODY.encode("cp1252"),
        BODY.replace(",", "\t"),
        "sep=|\n" + BODY.replace(",", "|"),
        "name;day;amount\nÅse;14.03.2025;1.234,50\nBo;01.04.2025;-7,25\n",
        'name,day,amount\nÅse,3/14/2025,"1,234.50"\nBo,4/1/2025,-7.25\n',
        "name,day,amount\nÅse,14 March 2025,1234.50\nBo,1-Apr-2025,-7.25\n",
        "Sales report\n\n" + BODY + "\nSource: the ledger\n",
        "Sales report,,\n,,\n" + BODY + ",,\nSource: the ledger,,\n",
        BODY.replace("\nBo", "\n,,\n\nBo"),
    ],
)
def test_files_as_people_save_them_give_the_same_table(text):
    table = read(text).to_arrow()
    assert (table.column_names, rows(table)) == (["name", "day", "amount"], CLEAN)


def test_whatever_is_skipped_is_reported():
    (warning,) = read("Sales report\n" + BODY + "Source: the ledger\n").warnings
    assert "Sales report" in warning.message and "Source: the ledger" in warning.message


def test_types_come_from_the_whole_file():
    numbers = "".join(f"{n},{n}\n" for n in range(30_000))
    assert rows(read(f"a,b\n{numbers}1.5,1.5\n2,007\n"))[-2:] == [
        (Decimal("1.5"), "1.5"),
        (2, "007"),
    ]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("94107 01220", ["94107", "01220"]),
        ("+4712345678 +4787654321", ["+4712345678", "+4787654321"]),
        ("12E5 13E7", ["12E5", "13E7"]),
        ("1e-05 2", [1e-05, 2.0]),
        ("9223372036854775808 1", [Decimal(2**63), 1]),
        ("0.12345678901234567890123 1", [Decimal("0.12345678901234567890123"), 1]),
        ("NA EU", ["NA", "EU"]),
        ("NA 3", [None, 3]),
        ("2025-02-30 2025-01-01", ["2025-02-30", "2025-01-01"]),
        (
            "2025-01-01T10:00:00Z 2025-01-01T10:00:00",
            ["2025-01-01T10:00:00Z", "2025-01-01T10:00:00"],
        ),
    ],
)
def test_no_value_is_forced_into_a_type(cells, values):
    assert read("v\n" + cells.replace(" ", "\n")).to_arrow()["v"].to_pylist() == values


@pytest.mark.parametrize(
    ("text", "option", "value"),
    [
        ("id,paid\n1,03/04/2025\n", {"date_order": "dmy"}, dt.date(2025, 4, 3)),
        ("id;paid\n1;1.234\n", {"decimal": ","}, 1234),
    ],
)
def test_an_ambiguous_value_names_its_column_and_the_option(text, option, value):
    message = failure(read, text).message
    assert "'paid'" in message and next(iter(option)) in message
    assert rows(read(text, **option)) == [(1, value)]
    assert rows(lakewright.peek("in.csv", options={"text": ["paid"]}))[0][1] == text.split()[1][2:]


@pytest.mark.parametrize(
    "text",
    ["a,b,c\n1,2,3\n4,5\n6,7,8\n", "a,b,c\n1,2,3\n1,2,3\n4,New York", "a,b\n1,2\n1,2\n3,4,5\n"],
)
def test_a_row_of_the_wrong_width_is_an_error(text):
    assert failure(read, text).code == "ragged_row"


def test_rows_may_leave_out_a_last_column_that_is_always_empty():
    assert rows(read("a,b,c\n1,x,\n2,y\n3,z,\n4,w\n")) == [
        (1, "x", None),
        (2, "y", None),
        (3, "z", None),
        (4, "w", None),
    ]


def test_a_space_after_each_separator_is_not_part_of_the_text():
    assert rows(read('n, t\n1, a b\n2, "c"\n3, \n')) == [(1, "a b"), (2, "c"), (3, None)]


def test_one_word_that_makes_text_of_numbers_is_reported():
    (warning,) = read("n,v\n" + "1,2\n" * 9 + "none,18\n").warnings
    assert "'none'" in warning.message


def test_repeated_and_blank_headers_keep_their_columns():
    assert read("a,a,,b\n1,2,3,4\n").to_arrow().to_pylist() == [
        {"a": 1, "a_2": 2, "column_3": 3, "b": 4}
    ]


def test_a_header_alone_is_an_empty_table_and_nothing_at_all_is_an_error():
    assert read("a,b\n").to_arrow().to_pydict() == {"a": [], "b": []}
    assert failure(read, "").code == "empty_file"


def test_a_field_that_only_the_last_record_has_arrives():
    lines = [json.dumps({"id": n}) for n in range(50_000)] + ['{"id": -1, "refund": 19.99}']
    assert rows(read("\n".join(lines), "in.jsonl"))[-1] == (-1, Decimal("19.99"))


def test_a_field_of_mixed_types_loses_nothing():
    record = read('{"v": ["a"]}\n{"v": "b"}\n{"v": 7}\n{"v": {"x": 1}}\n', "in.jsonl")
    assert rows(record) == [('["a"]',), ("b",), ("7",), ('{"x": 1}',)]
    assert codes(record) == {"type_widened"}


def test_nested_records_keep_their_shape_and_digits():
    record = read('{"items": [{"p": 0.1, "n": 9007199254740993}, {"p": 2}]}', "in.jsonl")
    assert rows(record) == [([{"p": Decimal("0.1"), "n": 9007199254740993}, {"p": 2, "n": None}],)]


def test_broken_json_names_its_line():
    assert "line 2" in failure(read, '{"a": 1}\n{"a": \n', "in.jsonl").message


def test_appending_to_a_persons_file_keeps_its_rows_or_refuses():
    write("new.csv", "a,b\n3,y\n")
    lakewright.copy("new.csv", write("plain.csv", "a,b\n1,x\n"), mode="append")
    assert rows(lakewright.peek("plain.csv")) == [(1, "x"), (3, "y")]
    titled = write("titled.csv", "Report\na;b\n1;x\n2;y\n")
    assert failure(lakewright.copy, "new.csv", titled, mode="append").code == "unusual_destination"
    assert Path(titled).read_text().startswith("Report")


def test_an_edited_file_is_no_longer_the_plans():
    write("new.csv", "id\n1\n")
    lakewright.copy("new.csv", "out.csv")
    lakewright.copy("new.csv", "log.csv", mode="append", cursor="id")
    write("out.csv", "id\n5\n"), write("log.csv", "id\n5\n")
    assert failure(lakewright.copy, "new.csv", "out.csv").code == "not_owner"
    assert (
        failure(lakewright.copy, "new.csv", "log.csv", mode="append", cursor="id").code
        == "destination_edited"
    )


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_compressed_files_are_written_and_read(suffix):
    lakewright.copy(write("in.csv", BODY), f"out.csv.{suffix}")
    packed = Path(f"out.csv.{suffix}").read_bytes()
    assert rows(read(packed, f"copy.csv.{suffix}")) == CLEAN and not packed.startswith(b"name")
    assert failure(read, packed[:-9], f"cut.csv.{suffix}").code == "unreadable_file"


def test_a_file_that_unpacks_beyond_the_limit_is_refused():
    error = failure(read, gzip.compress(b"1\n" * (1 << 19)) * 300, "bomb.csv.gz")
    assert error.code == "over_limit" and "unpack_ratio" in error.message


def test_nesting_and_cells_have_limits():
    def nested(depth):
        return '{"a":' * depth + "1" + "}" * depth

    assert read(nested(50), "ok.jsonl").result.row_count == 1
    assert {failure(read, nested(n), "deep.jsonl").code for n in (70, 100_000)} == {"over_limit"}
    for before in (1, 70_000):
        error = failure(read, "a,b\n" + "1,2\n" * before + f'1,"{"x" * (40 << 20)}"')
        assert error.code == "over_limit" and "16 MB" in error.message


def test_files_joined_end_to_end_lose_their_repeated_header():
    record = read(BODY + ",,\nThe second part,,\n" + BODY)
    assert rows(record) == CLEAN * 2 and "repeats of the header" in record.warnings[0].message


def test_records_under_a_key_and_flattening():
    document = json.dumps({"meta": {}, "result": {"people": [{"id": 1, "at": {"x": 2}}]}})
    assert read(document, "in.json", flatten="_").to_arrow().to_pylist() == [{"id": 1, "at_x": 2}]
    two = json.dumps({"a": [{"n": 1}], "b": [{"n": 2}]})
    assert "`records`" in failure(read, two, "in.json").message
    assert rows(read(two, "in.json", records="b")) == [(2,)]


def test_ids_of_two_types_stay_distinct():
    assert rows(read('{"_id": 1}\n{"_id": "1"}\n{"_id": "a"}', "in.jsonl")) == [
        ("1",),
        ('"1"',),
        ("a",),
    ]
