# Two clients ask for one and a half times what the backend can take, and give up after five seconds.
# fairlane simulate examples/scenarios/pair.yaml --compare
duration: 150s
warmUp: 30s
backend: { slots: 8, delay: 1ms }
clients:
  - name: callers
    count: 2
    rate: 60/s
    timeout: 5s
    work: { mean: 100ms, distribution: log-normal, sigma: 0.5 }
