# Master data changes now and then. An unchanged file is passed over, and an edited one replaces the old:
# a customer who has left the file leaves the keyed table too. The history table keeps what each
# customer was before, with `valid_from` and `valid_to`.
chain: DEMO_CUSTOMERS
description: Customers, from a spreadsheet export
component: Demo/Warehouse
start: api
steps:
  LOAD:
    type: infopackage
    file: chains/warehouse/data/customers.csv
    target: psa_customers
    fields: {customer_id: text, name: text, country: text, since: date}
    optional: true
    snapshot: true
    after: start
  UPDATE:
    type: dtp
    source: psa_customers
    target: customers
    key: customer_id
    after: LOAD
  KEEP_HISTORY:
    type: dtp
    source: psa_customers
    target: customer_history
    key: customer_id
    history: {track: [name, country]}
    after: LOAD
---
chain: DEMO_PRODUCTS
description: Products, from the shop's JSON Lines feed
component: Demo/Warehouse
start: api
steps:
  LOAD:
    type: infopackage
    file: chains/warehouse/data/products.jsonl
    target: psa_products
    fields: {product_id: text, name: text, category: text, price: decimal}
    optional: true
    snapshot: true
    after: start
  UPDATE:
    type: dtp
    source: psa_products
    target: products
    key: product_id
    after: LOAD
