# A failure and its repair. The returns file is late, so the run ends red:
#
#   pc run DEMO_REPAIR
#
# The file arrives, and the same run goes on from the step that failed:
#
#   cp chains/warehouse/data/returns.csv inbox/
#   pc repair DEMO_REPAIR
chain: DEMO_REPAIR
description: Returns, whose file is late
component: Demo/Warehouse
start: api
steps:
  MAKE_INBOX:
    run: mkdir -p inbox
    after: start
  LOAD:
    type: infopackage
    file: inbox/returns.csv
    target: psa_returns
    fields: {return_id: integer, day: date, reason: text, refund: decimal}
    changed: replace
    after: MAKE_INBOX
  TOTAL:
    type: sql
    sql: select count(*) as returns, round(sum(refund), 2) as refunded from psa_returns
    after: LOAD
