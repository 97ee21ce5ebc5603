# 900 requests come at once, every 45 seconds, beside ten light clients. Each burst drains, so none should be refused.
# fairlane simulate examples/scenarios/bursts.yaml --compare
duration: 5min
backend: { slots: 8, delay: 1ms }
clients:
  - name: bursts
    rate: 20/s
    burst: 900
    arrivals: even
    work: &work { mean: 100ms, distribution: log-normal, sigma: 0.5 }
  - name: light
    count: 10
    rate: 1/s
    work: *work
