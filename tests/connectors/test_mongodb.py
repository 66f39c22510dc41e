import datetime as dt
import uuid
from decimal import Decimal

import pymongo
import pytest
from bson import Decimal128, Int64, ObjectId

import lakewright
from lakewright.connectors.mongodb import source
from tests.support import servers
from tests.support.stores import Store
from tests.support.tools import cli_json, codes, failure, plan, rows, step


def read(store):
    return lakewright.run(plan(step("t", "extract", source=store.location, table="t")))


def test_bson_values_arrive_exactly_at_any_depth(mongodb):
    one, code = ObjectId(), uuid.uuid4()
    lines = [{"item": one, "price": Decimal128("19.990000000000000000000001")}]
    at = dt.datetime(2025, 1, 2, 3, 4, 5, 6000, dt.UTC)
    mongodb.client.t.insert_one(
        {
            "_id": one,
            "lines": lines,
            "n": Int64(2**63 - 1),
            "x": [1, 2.5],
            "at": at,
            "code": code,
            "raw": b"\0",
        }
    )
    line = {"item": str(one), "price": Decimal("19.990000000000000000000001")}
    assert rows(read(mongodb)) == [(str(one), [line], 2**63 - 1, [1, 2.5], at, str(code), b"\0")]


def test_a_field_that_only_the_last_document_has_arrives(mongodb):
    mongodb.client.t.insert_many(
        [*({"_id": n} for n in range(49_999)), {"_id": 50_000, "refund": 5}]
    )
    assert read(mongodb).to_arrow()["refund"].drop_null().to_pylist() == [5]


def test_mixed_types_lose_nothing(mongodb):
    one = ObjectId()
    ids, values = [1, "1", one, str(one)], [["a"], "b", 7, {"x": 1}]
    mongodb.client.t.insert_many({"_id": i, "v": v} for i, v in zip(ids, values, strict=True))
    record = read(mongodb)
    assert set(rows(record)) == {
        ("1", '["a"]'),
        ('"1"', "b"),
        (str(one), "7"),
        (f'"{one}"', '{"x": 1}'),
    }
    assert [warning.code for warning in record.warnings] == ["type_widened"] * 2


def test_an_objectid_cursor_is_read_back_by_a_new_process(mongodb):
    def sync(n):
        mongodb.client.t.insert_one({"n": n})
        _, record = cli_json(
            "copy", mongodb.location, "out.duckdb", "--cursor", "_id", "--mode", "append"
        )
        return record["published"][0]["row_count"]

    assert (sync(1), sync(2)) == (1, 1)
    assert Store("duckdb", "out.duckdb").rows() == [(1,), (2,)]


def test_an_objectid_cursor_looks_back_by_time(mongodb):
    def add(minute):
        mongodb.client.t.insert_one(
            {"_id": ObjectId.from_datetime(dt.datetime(2025, 1, 1, 0, minute)), "n": minute}
        )

    for minutes in ([30, 25, 5], []):
        list(map(add, minutes))
        record = lakewright.copy(
            mongodb.location, "out.csv", cursor="_id", lookback="10m", mode="merge", key="_id"
        )
    assert record.published[0].row_count == 2
    assert Store("csv", "out.csv").rows() == [(25,), (30,), (5,)]


def test_a_merge_finds_objectids_by_their_text_and_keeps_other_fields(mongodb):
    one = ObjectId()
    mongodb.client.t.insert_one({"_id": one, "v": 1, "theirs": True})
    mongodb.load({"_id": [str(one)], "v": [2]}, mode="merge", key="_id", overwrite=True)
    assert list(mongodb.client.t.find()) == [{"_id": one, "v": 2, "theirs": True}]


def test_indexes_and_validators_stay_and_are_met_before_anything_is_published(mongodb):
    mongodb.client.create_collection("t", validator={"n": {"$gt": 0}}).create_index(
        "n", unique=True
    )
    mongodb.load({"n": [1, 2]}, overwrite=True)
    for values, mode in (
        ([3, 3], "replace"),
        ([3, -1], "append"),
        ([3, 2], "append"),
        ([4, 4], "append"),
    ):
        failure(mongodb.load, {"n": values}, mode=mode)
    assert mongodb.rows() == [(1,), (2,)] and "n_1" in mongodb.client.t.index_information()
    assert sorted(mongodb.client.list_collection_names()) == ["_lakewright_loads", "t"]


@pytest.mark.parametrize("replica_set", [True, False])
def test_a_write_during_a_read_is_unseen_or_reported(replica_set, monkeypatch):
    with (
        servers.mongodb(replica_set=replica_set) as port,
        pymongo.MongoClient("127.0.0.1", port, w="majority") as client,
    ):
        client.d.t.insert_many({"_id": n, "v": 0} for n in range(20_000))
        decode = source.plain_documents

        def meddle(data, **how):
            client.d.t.update_many({"_id": {"$in": [0, 19_999]}}, {"$set": {"v": 1}})
            return decode(data, **how)

        monkeypatch.setattr(source, "plain_documents", meddle)
        record = read(Store("mongodb", f"mongodb://127.0.0.1:{port}/d"))
    changed = sum(v for _, v in rows(record))
    assert (changed, codes(record)) == ((0, set()) if replica_set else (1, {"no_snapshot"}))


def test_a_read_that_outlasts_its_snapshot_starts_again_without_one():
    with (
        servers.mongodb("--setParameter=enableTestCommands=1", replica_set=True) as port,
        pymongo.MongoClient(url := f"mongodb://127.0.0.1:{port}/d") as client,
    ):
        client.d.t.insert_many([{"n": n} for n in range(9000)])
        too_old = {"failCommands": ["getMore"], "errorCode": 239}
        client.admin.command("configureFailPoint", "failCommand", mode={"times": 1}, data=too_old)
        assert lakewright.copy(url, "out.parquet").published[0].row_count == 9000
        left = client.admin.command("configureFailPoint", "failCommand", mode="off")
        assert left["count"] == 1
