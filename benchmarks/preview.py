"""`build` up to its preview, with a scripted model so that only the data's cost is left."""

import sys

from tests.support.building import build, finish, into, load, roles, settings, sql

if __name__ == "__main__":
    settings(f'[connections.shop]\nurl = "{sys.argv[1]}"')
    steps = [
        sql("paid", "select * from t where status = 'paid'"),
        load("paid", "paid.parquet"),
        finish(),
    ]
    record = build(
        "paid rows of conn:shop to paid.parquet",
        roles("conn:shop", into("paid.parquet")),
        steps,
        yes=False,
    )
    assert record.status == "planned" and record.previews
