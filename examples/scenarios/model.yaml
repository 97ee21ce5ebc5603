# A model server runs 16 streams at full speed, and slows them all beyond that. After five minutes one client keeps 200 open.
# fairlane simulate examples/scenarios/model.yaml --compare
duration: 25min
warmUp: 5min
backend: { slots: 16, shared: true, delay: 1ms }
clients:
  - name: light
    count: 10
    rate: 2/min
    work: &work { mean: 8s, distribution: log-normal, sigma: 0.8 }
  - name: batch
    concurrency: 200
    retry: retry-after
    start: 5min
    work: *work
