# One client sends 500 requests at once, every five seconds, to a backend of 1,000 slots. None should be refused.
# fairlane simulate examples/scenarios/roomy-bursts.yaml --compare
duration: 2min
backend: { slots: 1000, delay: 1ms }
clients:
  - name: bursts
    rate: 100/s
    burst: 500
    arrivals: even
    work: &work { mean: 100ms, distribution: log-normal, sigma: 0.5 }
  - name: light
    count: 10
    rate: 1/s
    work: *work
