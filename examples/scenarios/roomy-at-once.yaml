# From the first moment, a backend of 1,000 slots has about 400 long requests to work on. None should be refused.
# fairlane simulate examples/scenarios/roomy-at-once.yaml --compare
duration: 2min
backend: { slots: 1000, delay: 1ms }
clients:
  - name: light
    count: 100
    rate: 1/s
    work: { mean: 4s, distribution: log-normal, sigma: 0.5 }
