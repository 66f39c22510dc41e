"""Forty tables and an API into a warehouse, three marts on their history, a change, a promotion."""

from pathlib import Path

import lakewright
from tests.support.building import build, edit, finish, roles
from tests.support.stores import Store
from tests.support.tools import write
from tests.support.web import serve

PLAN = """\
version: 1
name: nightly
params: {least: 0}
steps:
  # Everything in the shop's database, from one snapshot.
  - {id: shop, op: extract, source: "conn:shop", table: "public.*", cursor: night}
  - {id: raw, op: load, inputs: [shop], destination: "conn:warehouse", schema: raw, mode: merge, mark_deleted: true}
  - {id: api, op: extract, source: "conn:rates", cursor: night}
  - {id: rates, op: load, inputs: [api], destination: "conn:warehouse", table: raw.rates, mode: merge, key: [currency]}

  - id: revenue  # in euros
    op: sql
    inputs: [raw.orders, raw.customers, rates]
    pushdown: required
    query: |
      select city, sum(amount * rate) as revenue
      from raw.orders o join raw.customers c on c.id = o.customer join rates using (currency)
      where not o._deleted and not c._deleted and amount >= $least
      group by city
  - id: statuses
    op: sql
    inputs: [raw.orders]
    query: select status, count(*) as orders, round(avg(amount), 2) as mean
      from raw.orders where not _deleted group by all
  - id: people
    op: sql
    inputs: [raw.customers]
    query: select * exclude (_deleted, night) from raw.customers where not _deleted
  - {id: save_revenue, op: load, inputs: [revenue], destination: "conn:warehouse", table: revenue}
  - {id: save_statuses, op: load, inputs: [statuses], destination: "conn:warehouse", table: statuses}
  - {id: save_people, op: load, inputs: [people], destination: "conn:warehouse", table: people}
"""
OTHERS = [f"t{n}" for n in range(38)]
NIGHTS = [
    """create table customers (id int primary key, city text, night int);
    create table orders (id int primary key, customer int, amount numeric(8,2), currency text, status text, night int);
    insert into customers values (1, 'Oslo', 1), (2, 'Rome', 1), (3, 'Bern', 1);
    insert into orders select n, n % 3 + 1, n * 1.25, (array['EUR', 'USD'])[n % 2 + 1], 'paid', 1
    from generate_series(1, 30) n;"""
    + "".join(
        f"create table {t} (id int primary key, night int); insert into {t} values (1, 1);"
        for t in OTHERS
    ),
    """insert into orders values (31, 1, 99, 'USD', 'paid', 2); delete from orders where id < 4;
    update orders set status = 'refunded', night = 2 where id % 5 = 0; delete from t7; insert into t7 values (2, 2)""",
    """alter table customers add column tier text;
    update customers set tier = 'gold', city = 'Bergen', night = 3 where id = 1;
    delete from customers where id = 3; insert into orders values (32, 2, 7, 'EUR', 'refunded', 3)""",
]


def test_each_nights_marts_equal_a_full_rebuild(postgresql, monkeypatch, tmp_path):
    stores = {
        name: Store("postgresql", f"{postgresql.location}_{name}")
        for name in ("dev", "prod", "rebuilt")
    }
    rates = [
        {"currency": "EUR", "rate": 1.0, "night": 1},
        {"currency": "USD", "rate": 0.75, "night": 1},
    ]

    def marts(name):
        return [
            sorted(stores[name].sql(f"table {mart}")) for mart in ("revenue", "statuses", "people")
        ]

    def create(name):
        database = stores[name].location.rsplit("/", 1)[1]
        postgresql.sql(f"drop database if exists {database}", f"create database {database}")

    with serve(lambda request: rates) as (api, _):
        text = f'embeddings = false\n[connections.shop]\nurl = "{postgresql.location}"\nread_only = true\n'
        text += f'[connections.rates]\nurl = "{api}/rates"\n'
        text += "".join(
            f'[env.{name}.connections.warehouse]\nurl = "{s.location}"\n'
            for name, s in stores.items()
        )
        write("lakewright.toml", text), write("nightly.yaml", PLAN), create("dev"), create("prod")
        history = []
        for night, changes in enumerate(NIGHTS, 1):
            postgresql.sql(changes)
            rates[1] |= {"rate": 0.25 * night, "night": night}
            monkeypatch.setenv("LAKEWRIGHT_HOME", str(tmp_path / f"worker{night}"))
            if night == 3:
                query = lakewright.check("nightly.yaml", env="dev").plan["steps"][4]["query"]
                reply = query.replace("$least", "$least and status <> 'refunded'")
                replies = roles([]), edit("revenue", query=reply), finish()
                build("exclude refunds from revenue", *replies, from_="nightly.yaml", env="dev")
                assert Path("nightly.yaml").read_text() == PLAN.replace(
                    "$least", "$least and status <> 'refunded'"
                )
            record = lakewright.run("nightly.yaml", env="prod")
            create("rebuilt")
            lakewright.run("nightly.yaml", env="rebuilt", pushdown=False)
            assert marts("prod") == marts("rebuilt") not in history
            history.append(marts("prod"))
            assert (
                len(record.published) == 44 and record.steps[0].row_count == [71, 8, 2][night - 1]
            )

    assert marts("dev") == marts("prod") and record.steps[5].runs == "in conn:warehouse"
    expected = """select city, sum(amount * case currency when 'USD' then 0.75 else 1 end)::float8
        from orders o join customers c on c.id = customer where status = 'paid' group by 1 order by 1"""
    assert [(city, float(total)) for city, total in marts("prod")[0]] == postgresql.sql(expected)
    assert stores["prod"].sql("select id, _deleted from raw.t7 order by 1") == [
        (1, True),
        (2, False),
    ]
