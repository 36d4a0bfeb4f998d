# The same report as in collector.yaml, in one chain: it starts when the window opens and waits for the
# three events. A load that was early counts. If one has not come by 09:00, the run fails, and so tells you.
chain: DEMO_INTERRUPTS
description: Waits for the three loads, then reports
component: Demo/Events
start: {window: 06:00-09:00}
steps:
  WAIT_1: {type: interrupt, event: DEMO_EVT_1, until: 09:00, after: start}
  WAIT_2: {type: interrupt, event: DEMO_EVT_2, until: 09:00, after: start}
  WAIT_3: {type: interrupt, event: DEMO_EVT_3, until: 09:00, after: start}
  ALL_LOADED:
    type: and
    after: [WAIT_1, WAIT_2, WAIT_3]
  REPORT:
    run: echo "Report for $PC_RUN_DATE"
    after: ALL_LOADED
