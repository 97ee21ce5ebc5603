# Quick lookups share a backend with reports that take seconds. Few clients come twice, so they have no history.
# fairlane simulate examples/scenarios/reports.yaml --compare
duration: 130s
warmUp: 20s
backend: { slots: 8, delay: 1ms }
clients:
  - {
      name: victim,
      rotate: 500,
      rate: 50/s,
      work: { mean: 5ms, distribution: log-normal },
      request: { path: /items/1 },
    }
  - {
      name: noise,
      rotate: true,
      rate: 10/s,
      work: { mean: 2s, distribution: log-normal, sigma: 0.5 },
      request: { path: /reports/1 },
    }
