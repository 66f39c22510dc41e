"""What MySQL does and MariaDB does not. This server refuses tables that have no primary key."""

import datetime as dt
import uuid
from decimal import Decimal

import pytest

import lakewright
from tests.support import servers
from tests.support.stores import Store
from tests.support.tools import failure, plan, rows, step

pytestmark = pytest.mark.xdist_group("mysql")


@pytest.fixture(scope="module")
def server():
    with servers.mysql() as found:
        yield found


@pytest.fixture
def store(server):
    address, name = f"mysql://root@127.0.0.1:{server[0]}", f"d{uuid.uuid4().hex[:12]}"
    Store("mysql", f"{address}/mysql").sql(f"create database {name}")
    return Store("mysql", f"{address}/{name}")


def test_every_mode_works_where_tables_need_a_primary_key(store):
    noon, cost = dt.datetime(2025, 1, 1, 12, tzinfo=dt.UTC), Decimal("1.50")
    first = {"id": ["a", "A"], "at": [noon] * 2, "cost": [cost] * 2, "ok": [True, None]}
    store.load(first, verify="full")
    store.load({"id": ["A", "b"], "ok": [False, True]}, mode="merge", key="id", verify="full")
    store.load({"id": ["c"], "n": [1.5]}, mode="append")
    assert [row[::3] for row in store.rows()] == [
        ("A", False),
        ("a", True),
        ("b", True),
        ("c", None),
    ]
    store.load({"other": [1]})
    assert store.read().to_pydict() == {"other": [1]}
    lakewright.copy(store.location, "out.duckdb", table="*", mode="merge")
    assert Store("duckdb", "out.duckdb").rows() == [(1,)]


def test_a_designed_table_keeps_its_design(store):
    store.sql(
        "create table t (id int auto_increment primary key, n int, twice int as (n * 2), doc json)"
    )
    store.load({"n": [2], "doc": ['{"a": 1}']}, overwrite=True)
    assert store.rows() == [(1, 2, 4, '{"a": 1}')]


def test_a_vector_is_a_list_of_floats(store):
    store.sql(
        "create table t (id int primary key, v vector(2))",
        "insert into t values (1, string_to_vector('[0.5, 2]'))",
    )
    store.load({"id": [2, 3], "v": [[1.0, 0.25], None]}, mode="append", verify="full")
    assert store.rows() == [(1, [0.5, 2]), (2, [1, 0.25]), (3, None)]


def test_a_value_that_the_server_changes_stops_a_query(store):
    query = step("q", "sql", source=store.location, query="select cast('12 apples' as signed) as n")
    assert "12 apples" in failure(lakewright.run, plan(query)).message


def test_tls_checks_what_it_is_asked_to(store, server):
    def cipher(parameters):
        query = "select variable_value as c from performance_schema.session_status where variable_name = 'Ssl_cipher'"
        source = f"{store.location}?{parameters}"
        return rows(lakewright.run(plan(step("q", "sql", source=source, query=query))))[0][0]

    own, other = server[1] / "ca.pem", server[1] / "client-cert.pem"
    assert not cipher("ssl-mode=DISABLED")
    for accepted in (
        "ssl-mode=REQUIRED",
        f"ssl_ca={own}",
        f"ssl_ca={own}&ssl_verify_identity=false",
    ):
        assert cipher(accepted)
    for refused in (
        f"ssl_ca={other}",
        f"ssl-mode=VERIFY_IDENTITY&ssl-ca={own}",
        "sslMode=VERIFY_CA",
    ):
        assert "certificate" in failure(cipher, refused).message.lower()


def test_a_password_works_without_tls(store):
    store.sql("create user if not exists app identified by 'pw 1'", "grant select on *.* to app")
    store.load({"id": [1]})
    location = (
        "jdbc:"
        + store.location.replace("root@", "app:pw 1@")
        + "?ssl-mode=DISABLED&serverTimezone=UTC"
    )
    assert lakewright.peek(location).result.rows == [[1]]
