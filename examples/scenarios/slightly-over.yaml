# Twenty clients ask for a tenth more than the backend can take, so their queues grow slowly.
# fairlane simulate examples/scenarios/slightly-over.yaml --compare
duration: 5min
warmUp: 2min
backend: { slots: 8, delay: 1ms }
clients:
  - name: callers
    count: 20
    rate: 4.4/s
    work: { mean: 100ms, distribution: log-normal, sigma: 0.5 }
