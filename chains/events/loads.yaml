chain: DEMO_THREE_LOADS
description: Three loads that each raise an event
component: Demo/Events
start: api
steps:
  LOAD_1: {run: echo "Loading orders", after: start}
  LOAD_2: {run: echo "Loading stock", after: start}
  LOAD_3: {run: echo "Loading prices", after: start}
  DONE_1: {type: event, event: DEMO_EVT_1, after: LOAD_1}
  DONE_2: {type: event, event: DEMO_EVT_2, after: LOAD_2}
  DONE_3: {type: event, event: DEMO_EVT_3, after: LOAD_3}
