# `pc test` runs these in a scratch project. EXPORT is a command, so it does not run: the tests give its file.
test: a corrected day replaces the first
chain: DEMO_WAREHOUSE
runs:
  - date: 2027-01-04
    files: {inbox/sales_2027-01-04.csv: monday.csv}
    expect:
      status: success
      steps: {CLOSE_MONTH: not_run}
      files: {outbox/revenue_2027-01-04.csv: revenue.csv}
  - date: 2027-01-04
    chain: DEMO_SALES
    files: {inbox/sales_2027-01-04.csv: monday_corrected.csv}
    expect:
      status: success
      tables:
        cube_sales: [{country: DE, category: Coffee, quantity: 3, amount: 56.70}]
---
test: a negative amount stops at the gate
chain: DEMO_SALES
tables:
  customers: [{customer_id: "0001", country: DE}]
  products: [{product_id: C-100, category: Coffee}]
runs:
  - date: 2027-01-05
    files: {inbox/sales_2027-01-05.csv: negative.csv}
    expect:
      status: failed
      steps: {QUALITY: failed, TO_CUBE: not_run}
      tables: {cube_sales: []}
