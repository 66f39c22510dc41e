# Each run loads only the new orders, then rebuilds revenue from the whole history.
version: 1
name: shop
params: {status: paid}
steps:
  - {id: customers, op: extract, source: customers.csv}
  - {id: new_orders, op: extract, source: orders.jsonl, cursor: order_id}
  - {id: orders, op: load, inputs: [new_orders], destination: shop.duckdb, table: orders, mode: merge, key: [order_id]}
  - id: revenue
    op: sql
    inputs: [orders, customers]
    query: |
      select city, sum(amount) as revenue
      from orders join customers using (customer_id)
      where status = $status
      group by city
      order by revenue desc
  - {id: sane, op: check, inputs: [revenue], unique: [city], not_null: [revenue]}
  - {id: save, op: load, inputs: [sane], destination: shop.duckdb, table: revenue}
