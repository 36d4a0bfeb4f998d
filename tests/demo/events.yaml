test: there is no report if a load has not come in time
chain: DEMO_INTERRUPTS
mock: {WAIT_2: failed}
runs:
  - expect: {status: failed, steps: {REPORT: not_run}}
