chain: SALES
start: api
steps:
  LOAD:
    type: infopackage
    file: inbox/sales_*.csv
    target: psa
    fields: {id: integer, shelf: text, amount: integer}
    changed: replace
    optional: true
    settle: 0s
    after: start
  GATE: {run: test ! -e closed, after: LOAD}
  CUBE: {type: dtp, source: psa, target: cube, after: GATE}
  MART: {type: dtp, source: cube, target: mart, after: CUBE}
  ITEMS: {type: dtp, source: psa, target: items, key: id, after: MART}
  SHELVES: {type: dtp, source: items, target: shelves, key: shelf, latest_by: amount, after: ITEMS}
---
chain: ERP
start: api
steps:
  ORDERS: {type: infopackage, source: warehouse, query: select * from orders, delta_by: id, target: psa_orders, after: start}
  DAY: {type: infopackage, source: warehouse, query: "select id from orders where day = :run_date", target: psa_days, after: ORDERS}
