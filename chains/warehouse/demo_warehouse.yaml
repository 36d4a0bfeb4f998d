# A small warehouse, in the SQLite file warehouse.db:
#
#   pc run DEMO_WAREHOUSE
#   pc log DEMO_WAREHOUSE REPORT
#   pc requests
chain: DEMO_WAREHOUSE
description: Master data, then sales, then the report and its file
component: Demo/Warehouse
start: {daily: 05:30}
steps:
  CUSTOMERS:
    type: chain
    chain: DEMO_CUSTOMERS
    after: start
  PRODUCTS:
    type: chain
    chain: DEMO_PRODUCTS
    after: start
  SALES:
    type: chain
    chain: DEMO_SALES
    after: [CUSTOMERS, PRODUCTS]
  WHICH_DAY:
    type: decision
    branches: {month_end: run.is_last_day}
    otherwise: ordinary
    after: SALES
  CLOSE_MONTH:
    type: sql
    file: chains/warehouse/close_month.sql
    after: {WHICH_DAY: month_end}
  EITHER:
    type: xor
    after: {WHICH_DAY: ordinary, CLOSE_MONTH: success}
  REPORT:
    type: sql
    file: chains/warehouse/report.sql
    after: EITHER
  PUBLISH:
    type: export
    query: |
      select country, category, round(sum(amount), 2) as revenue from cube_sales
      where day = :run_date group by country, category order by country, category
    file: outbox/revenue_${run.date}.csv
    after: REPORT
