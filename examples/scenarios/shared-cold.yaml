# The gateway starts in the midst of a flood, before one processor that all requests share, as in Go or Node.
# fairlane simulate examples/scenarios/shared-cold.yaml --compare
duration: 5min
warmUp: 1min
backend: { slots: 1, shared: true, delay: 1ms }
clients:
  - name: light
    rate: 1/s
    work: &work { mean: 200ms, distribution: log-normal, sigma: 0.5 }
  - name: flood
    rate: 25/s
    work: *work
