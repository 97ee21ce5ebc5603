# 2,000 clients together ask for one and a half times what the backend can take, and give up after five seconds.
# fairlane simulate examples/scenarios/impatient-crowd.yaml --compare
duration: 150s
warmUp: 30s
backend: { slots: 8, delay: 1ms }
clients:
  - name: callers
    count: 2000
    rate: 3.6/min
    timeout: 5s
    work: { mean: 100ms, distribution: log-normal, sigma: 0.5 }
