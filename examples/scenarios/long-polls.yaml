# A minute after a short flood, 100 long polls open, which use no worker. Counting begins 30 seconds later.
# fairlane simulate examples/scenarios/long-polls.yaml --compare
duration: 5min
warmUp: 127s
backend: { slots: 8, delay: 1ms }
clients:
  - name: light
    count: 20
    rate: 1/s
    work: &work { mean: 20ms, distribution: log-normal, sigma: 0.5 }
  - name: flood
    rate: 1200/s
    start: 30s
    stop: 37s
    work: *work
  - name: polls
    count: 100
    concurrency: 1
    start: 97s
    work: 25s
    usesSlot: false
    request: { path: /poll }
