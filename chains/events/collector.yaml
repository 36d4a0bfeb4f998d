# A report may run only between 06:00 and 09:00, and only after three loads have raised their events.
# Here an event collector gathers them. If one is missing, or came outside the window, there is no report.
#
#   pc schedule && pc run DEMO_THREE_LOADS && pc jobs
chain: DEMO_COLLECTOR
description: Gathers the three loads' events
component: Demo/Events
start:
  events: [DEMO_EVT_1, DEMO_EVT_2, DEMO_EVT_3]
  window: 06:00-09:00
steps:
  ALL_LOADED:
    type: event
    event: DEMO_EVT_START
    after: start
---
chain: DEMO_REPORT
description: The report, started by the collector
component: Demo/Events
start: {event: DEMO_EVT_START}
steps:
  REPORT:
    run: echo "Report for $PC_RUN_DATE"
    after: start
