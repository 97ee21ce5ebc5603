# A batch keeps 300 requests open, beside a flood whose callers give up. Only the flood should be refused.
# fairlane simulate examples/scenarios/batch.yaml --compare
duration: 150s
warmUp: 30s
backend: { slots: 8, delay: 1ms }
clients:
  - name: batch
    concurrency: 300
    work: &work { mean: 100ms, distribution: log-normal, sigma: 0.5 }
  - name: flood
    rate: 300/s
    timeout: 5s
    work: *work
  - name: light
    count: 10
    rate: 1/s
    work: *work
