"""Every line is a row, the header or a reported skip. Otherwise the read stops."""

import datetime as dt
import os
import stat
from decimal import Decimal as D
from pathlib import Path

import deltalake
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

import lakewright
from tests.support.tools import codes, failure, rows, write

PAIRS = [(1, "tea"), (2, "jam")]
TABLE = pa.table({"id": [1, 2], "item": ["tea", "jam"]})


def read(text, name="in.csv", **options):
    return lakewright.peek(write(name, text), options=options, max_rows=0)


@pytest.mark.parametrize("later", ["plain", '"quoted"', '""'])
def test_a_quote_that_is_never_closed_stops_the_read_at_its_line(later):
    lines = [f"{n},{later}" for n in range(200_000)]
    lines[150_000] = '7,"open'
    error = failure(read, "id,note\n" + "\n".join(lines))
    assert error.code == "bad_quote" and "line 150,002" in error.message


def test_long_cells_with_line_breaks_are_no_damage():
    cell = 'a "b"\n' * 300_000
    escaped = cell.replace('"', '""')
    assert rows(read(f'id,note\n1,x\n2,"{escaped}"\n3,y\n'))[1:] == [(2, cell), (3, "y")]


@pytest.mark.parametrize(
    ("name", "cell", "value"),
    [
        ("in.csv", r'"a \"b\", c"', 'a "b", c'),
        ("in.csv", '"C:\\dir\\"', "C:\\dir\\"),
        ("in.csv", '6" nail', '6" nail'),
        ("in.csv", '"Up" and away', '"Up" and away'),
        ("in.tsv", '"Up and away', '"Up and away'),
        ("in.tsv", r"\N", None),
        ("in.tsv", r"C:\temp", r"C:\temp"),
    ],
)
def test_ways_of_quoting(name, cell, value):
    between = "\t" if name == "in.tsv" else ","
    lines = [["id", "note", "n"], ["1", cell, "2"], ["3", "x", "4"]]
    assert rows(read("\n".join(map(between.join, lines)), name)) == [(1, value, 2), (3, "x", 4)]


def test_a_database_dump_is_unescaped():
    assert rows(read("id\tnote\n1\t\\N\n2\ta\\tb\\\\c\n", "in.tsv")) == [(1, None), (2, "a\tb\\c")]


@pytest.mark.parametrize(
    "text",
    [
        "7,Kim,12\n8,Lee,13\n",
        "Kim,1.50\nLee,2.25\n",
        "01.02.2024;Kim;-3,50\n02.02.2024;Lee;-4,25\n",
        "1,5;2,5\n3,5;4,5\n",
    ],
)
def test_a_first_row_is_not_lost_to_the_header(text):
    table = read(text).to_arrow()
    assert table.num_rows == 2 and table.column_names[0] == "column_1"


@pytest.mark.parametrize(
    "header", ["land,2023,2024", "#,a,b", ",0,1", "land,2024-01-31,2024-02-29"]
)
def test_numbers_and_marks_may_head_columns(header):
    first = "1" if header[0] in "#," else "Peru"
    assert read(f"{header}\n{first},5,6\n{first},7,8\n").result.row_count == 2


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("Kim,10\nLee,20\n", "`header`"),
        ("author\nHomer\nSappho\nWoolf, Virginia\n", "`s"),
        ("pet,sound\ncat,mew\ndog,woof,loud\ncow,moo,low\nhen,cluck,soft\n", "`skip`"),
        ("name,n\nAnn Lee,1\nBo Ek,2\nCy Young", "`s"),
    ],
)
def test_what_could_be_a_row_is_never_skipped(text, option):
    assert option in failure(read, text).message


@pytest.mark.parametrize(
    "text",
    [
        "id,item\n1,tea\n2,jam\nMade by the shop,\n",
        "id,item\n1,tea\n2,jam\nSource: the till,\nPrices may change,\n",
        "id,item\nno.,\n1,tea\n2,jam\n",
        "id|item\n1|tea\n2|jam\nFile made: 10:30\n",
        '# made, with care, by hand\n# "odd\n' * 30 + "id,item\n1,tea\n2,jam\n",
    ],
)
def test_notes_and_comments_are_left_out_and_reported(text):
    record = read(text)
    assert (rows(record), codes(record)) == (PAIRS, {"rows_skipped"})


def test_a_last_row_is_left_out_only_if_it_is_called_a_total_and_is_one():
    record = read('item,cost\ntea,"1,000.25"\njam,2.50\nTotal,"1,002.75"\n')
    assert record.result.row_count == 2 and "a row of totals" in record.warnings[0].message
    for last in ("figs,3", "Total,4", "The Big Cheese,"):
        assert read(f"item,cost\nGreen tea,1\njam,2\n{last}\n").result.row_count == 3


@pytest.mark.parametrize("text", ["id,item,\n1,tea\n2,jam\n", "id,item\n1,tea,\n2,jam,\n"])
def test_a_separator_at_the_end_of_some_lines(text):
    assert rows(read(text)) == PAIRS


def test_two_rows_of_names_are_joined():
    table = read("farm,Wheat,,Oats,\n,ha,t,ha,t\nHill,1,2,3,4\n").to_arrow()
    assert table.column_names == ["farm", "Wheat ha", "Wheat t", "Oats ha", "Oats t"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["£1,200.50", "(£3.25)", "-£1.00"], [D("1200.50"), D("-3.25"), -1]),
        (["1.200,50 €", "-3,25 €"], [D("1200.50"), D("-3.25")]),
        (["7.50-", "(2.00)", "+1.25"], [D("-7.50"), -2, D("1.25")]),
        (["7.5%", "-100%"], [D("0.075"), -1]),
        (["\uff11\uff12.5", "3"], [D("12.5"), 3]),
        (["#REF!", "3"], [None, 3]),
        (["24.12.99", "01.02.03"], [dt.date(1999, 12, 24), dt.date(2003, 2, 1)]),
        (["$5", "€5"], None),
        (["5%", "0.05"], None),
        (["(1)", "(2)"], None),
        (["1.2.10", "1.3.11"], None),
        (["10/11/12", "13/11/12"], None),
    ],
)
def test_numbers_and_dates_as_ledgers_write_them(cells, values):
    found = read("id\tv\n" + "".join(f"1\t{cell}\n" for cell in cells), "in.tsv")
    assert found.to_arrow()["v"].to_pylist() == (values or cells)


def test_a_symbol_that_comes_late_in_a_long_file_still_counts():
    found = rows(read("id,v\n" + "1,2.50\n" * 700_000 + "2,($1.25)\n"))
    assert (found[0], found[-1]) == ((1, D("2.50")), (2, D("-1.25")))


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["Хлеб белый", "Молоко и сыр"]),
        ("cp1250", ["Žluťoučký kůň", "Přední světlo"]),
        ("cp932", ["ありがとう", "東京都"]),
        ("gb18030", ["北京市", "数量和价格"]),
        ("cp1252", ["£5 note", "Zoë"]),
        ("cp1252", ["x" * 300_000, "crème"]),
        ("utf-16-be", ["plain", "Zoë"]),
    ],
)
def test_letters_come_out_right(encoding, words):
    text = f"id,word\n1,{words[0]}\n2,{words[1]}\n"
    assert rows(read(text.encode(encoding))) == list(enumerate(words, 1))


@pytest.mark.parametrize("count", [3, 300])
def test_utf8_with_a_stray_byte_is_not_read_as_something_else(count):
    data = ("id,word\n" + "1,crème brûlée\n" * count).encode() + b"2,caf\xe9\n"
    assert failure(read, data).code == "bad_encoding"


def test_other_formats():
    pyarrow.orc.write_table(TABLE, "t.orc")
    with (
        pa.ipc.new_file("t.arrow", TABLE.schema) as file,
        pa.ipc.new_stream("s.arrow", TABLE.schema) as stream,
    ):
        file.write_table(TABLE), stream.write_table(TABLE)
    cells = "".join(f"<tr><td>{n}</td><td>{item}</td></tr>" for n, item in PAIRS)
    texts = {
        "t.psv": "id|item\n1|tea\n2|jam",
        "t.txt": "id;item\n1;tea\n2;jam",
        "web.xls": f"<table><tr><th>id</th><th>item</th></tr>{cells}</table>",
        "tabs.xls": "id\titem\n1\ttea\n2\tjam",
        "t.xml": '<a xmlns="urn:x"><b><r id="1"><item>tea</item></r><r id="2"><item>jam</item></r></b></a>',
    }
    for name in ("t.orc", "t.arrow", "s.arrow", *(write(*item) for item in texts.items())):
        assert rows(lakewright.peek(name)) == PAIRS, name


def test_xml_keeps_nested_values_and_reads_no_other_file():
    one = "<o><made>today</made><r><at><x>1</x></at><t>a</t><t>b</t></r><r><t>c</t></r></o>"
    record = read(one, "in.xml")
    assert rows(record) == [(1, '["a", "b"]'), (None, "c")] and "rows_skipped" in codes(record)
    private = Path(write("private", "hidden")).absolute()
    entity = f'<!DOCTYPE o [<!ENTITY e SYSTEM "file://{private}">]><o><r><t>&e;</t></r></o>'
    assert failure(read, entity, "in.xml").code == "unreadable_file"


def test_old_parquet_timestamps_keep_far_dates():
    ends = [dt.datetime(9999, 12, 31), dt.datetime(1500, 1, 1)]
    pq.write_table(
        pa.table({"at": ends}),
        "t.parquet",
        use_deprecated_int96_timestamps=True,
        store_schema=False,
    )
    assert lakewright.peek("t.parquet").to_arrow()["at"].to_pylist() == ends


def test_a_table_format_is_never_read_as_loose_files():
    for table in (TABLE.slice(1), TABLE):
        deltalake.write_deltalake("lake/items", table, mode="overwrite", partition_by="item")
    assert sorted(rows(lakewright.peek("lake/items"))) == PAIRS
    write("ice/metadata/v1.metadata.json", "{}"), write("ice/data/a.csv", "id\n1\n")
    for place in ("lake/", "lake/items/*/*.parquet", "lake/items/item=jam/", "ice/", "ice/data/"):
        assert failure(lakewright.peek, place).code == "table_format", place
    lakewright.copy("lake/items/", "backup/")
    assert sorted(rows(lakewright.peek("backup"))) == PAIRS


def test_a_column_that_is_text_in_one_file_keeps_its_spelling_in_all():
    write("d/a.csv", "code\nx1\n"), write("d/b.csv", "code\n2.5\n1.10\n")
    assert rows(lakewright.peek("d/")) == [("x1",), ("2.5",), ("1.10",)]


def test_a_destination_is_not_its_own_source():
    write("d/a.csv", "id\n1\n"), write("d/b.csv", "id\n2\n")
    for source in ("d/", "d/*.csv"):
        assert failure(lakewright.copy, source, "d/all.csv").code == "destination_in_source"
    for _ in range(2):
        assert lakewright.copy("d/", "d/all.csv", table="a").published[0].row_count == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [("log.json", '{"meta": 1, "data": [{"id": 1}]}'), ("log.csv", "id,cost\n1,$2.00\n")],
)
def test_a_file_that_holds_more_than_its_table_is_not_added_to(name, text):
    error = failure(lakewright.copy, write("new.csv", "id\n2\n"), write(name, text), mode="append")
    assert error.code == "unusual_destination" and Path(name).read_text() == text


def test_a_rewritten_file_keeps_its_owner_and_mode_and_its_manifest_is_no_more_open():
    path = Path(write("out.csv", "id\n1\n"))
    path.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(path, 4321, 4321)
    before = path.stat()
    lakewright.copy(write("new.csv", "id\n2\n"), path, mode="append")
    for after in (path.stat(), Path(".out.csv.lakewright/manifest.json").stat()):
        assert (after.st_uid, after.st_gid, stat.S_IMODE(after.st_mode)) == (
            before.st_uid,
            before.st_gid,
            0o640,
        )


def test_peek_needs_no_folder_that_it_can_write(monkeypatch):
    monkeypatch.setenv("LAKEWRIGHT_HOME", f"{write('file', '')}/home")
    assert rows(read("id,item\n1,tea\n2,jam\n")) == PAIRS
