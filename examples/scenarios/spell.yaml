# For twenty seconds there is more than the backend can take. The queue drains after that, so none should be refused.
# fairlane simulate examples/scenarios/spell.yaml --compare
duration: 2min
backend: { slots: 8, delay: 1ms }
clients:
  - name: steady
    count: 10
    rate: 5/s
    work: &work { mean: 100ms, distribution: log-normal, sigma: 0.5 }
  - name: spell
    rate: 45/s
    start: 30s
    stop: 50s
    work: *work
