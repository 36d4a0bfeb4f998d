# File → staging table → keyed table, where a corrected order overwrites the old one → cube.
variants:
  IP_DEMO_SALES:
    type: infopackage
    file: inbox/sales_${run.date}.csv
    target: psa_sales
    fields: {order_id: integer, day: date, changed_on: date, customer_id: text, product_id: text,
             quantity: integer, amount: decimal}
    changed: replace  # a day that is exported again takes its old place
    settle: 0s  # EXPORT has finished the file
  DTP_DEMO_ORDERS:
    type: dtp
    source: psa_sales
    target: dso_sales
    key: order_id
    latest_by: changed_on
    require:
      known_customer: customer_id in (select customer_id from customers)
    max_errors: 5
  DTP_DEMO_CUBE:
    type: dtp
    source: dso_sales
    target: cube_sales
    mode: full
    where: quantity > 0
    select:
      day: day
      country: select country from customers c where c.customer_id = dso_sales.customer_id
      category: select category from products p where p.product_id = dso_sales.product_id
      quantity: quantity
      amount: amount
---
chain: DEMO_SALES
description: The day's orders, into the sales cube
component: Demo/Warehouse
start: api
steps:
  EXPORT:
    run: python3 chains/warehouse/export_orders.py "$PC_RUN_DATE"
    after: start
  LOAD:
    variant: IP_DEMO_SALES
    after: EXPORT
  TO_ORDERS:
    variant: DTP_DEMO_ORDERS
    after: LOAD
  QUALITY:  # a broken rule keeps the day's orders out of the cube
    type: quality
    table: dso_sales
    where: changed_on = :run_date
    expect:
      not_null: [day, amount]
      references: {product_id: products.product_id}
      require: {not_negative: amount >= 0}
    warn: {usual_rows: 50%}
    after: TO_ORDERS
  DROP_INDEXES:
    type: drop_index
    table: cube_sales
    after: QUALITY
  TO_CUBE:
    variant: DTP_DEMO_CUBE
    after: DROP_INDEXES
  BUILD_INDEXES:
    type: create_index
    table: cube_sales
    indexes: [[day], [country, category]]
    after: TO_CUBE
  CLEAR_STAGING:
    type: delete_requests
    table: psa_sales
    older_than: 30d
    after: BUILD_INDEXES
