import pyarrow as pa
import pytest

from lakewright.catalog.joins import Joins, is_key
from lakewright.catalog.links import Table
from lakewright.connectors.protocol import ForeignKey, Keys
from lakewright.tables.rows import Rows


@pytest.fixture
def table(tmp_path):
    def make(name, /, **columns):
        rows = Rows.write(tmp_path / f"{name}.arrow", iter(pa.table(columns).to_batches()))
        return Table.profiled(name, rows)

    return make


def described(*tables):
    return sorted(map(str, Joins(tables).links))


def test_joins_are_found_by_the_fullest_name_and_else_by_values(table):
    assert described(
        table("raw_people", id=[1, 2, 3]),
        table("item", id=[1, 2, 7, 9]),
        table("line_item_history", id=[7, 7, 8]),
        table("prices", sku_code=["a", "b"], price=[1, 2]),
        table("sales", line_item_id=[7, 9], buyer_id=[1, 2], sku_code=["a", "a"]),
    ) == [
        "sales.buyer_id = raw_people.id (2 of its 2 values match; perhaps by chance)",
        "sales.line_item_id = line_item_history.id "
        "(1 of its 2 values match; the key repeats in line_item_history)",
        "sales.sku_code = prices.sku_code (1 of its 1 values match)",
    ]


@pytest.mark.parametrize(
    ("ours", "theirs", "remark"),
    [
        (["1", "2", "2"], [1, 2], "compare them as text"),
        (["001", "002", "002"], [1, 2], "only as numbers"),
        (["AB ", "CD", "CD"], ["ab", "cd"], "letter case and padding"),
    ],
)
def test_a_link_says_how_its_keys_must_be_compared(table, ours, theirs, remark):
    (link,) = described(table("visits", guest_id=ours), table("guests", id=theirs))
    assert "2 of its 2 values match" in link and remark in link


def test_like_names_alone_and_like_values_alone_make_no_join(table):
    guests = table("guests", id=[1, 2, 3], name=["a", "b", "c"])
    rooms = table("rooms", id=[1, 2, 3], name=["a", "b", "c"], guest_id=[7, 8, 9], beds=[1, 2, 2])
    assert described(guests, rooms) == []


def test_a_declared_key_silences_guesses_and_words_choose_between_two(table):
    ports, origins = table("ports", id=[1, 2]), table("origin", id=[1, 2])
    trips = table("trips", origin_id=[1, 1, 2], goal_id=[2, 2, 1])
    foreign = tuple(ForeignKey((name,), "ports", ("id",)) for name in trips.columns)
    trips.profile.keys = Keys(foreign=foreign)
    joins = Joins([ports, trips, origins])
    assert {link.right for link in joins.links} == {"ports"}
    assert joins.connect(["ports", "trips"], {"goal"})[0].on == (("goal_id", "id"),)
    assert joins.connect(["ports", "origin"]) is None


def test_what_is_named_like_a_key():
    names = ["order_id", "productCode", "paperid", "amount_paid", "casino", "%"]
    assert [name for name in names if is_key(name)] == names[:3]
