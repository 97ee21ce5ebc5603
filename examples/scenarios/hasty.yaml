# Five clients ask for four times what the backend can take, and give up after two seconds. The start counts too.
# fairlane simulate examples/scenarios/hasty.yaml --compare
duration: 60s
backend: { slots: 8, delay: 1ms }
clients:
  - name: callers
    count: 5
    rate: 64/s
    timeout: 2s
    work: { mean: 100ms, distribution: log-normal, sigma: 0.5 }
