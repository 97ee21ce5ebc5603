# The backend always has free slots, while waves of ever more long requests pass. A gateway should change nothing.
# fairlane simulate examples/scenarios/roomy.yaml --compare
duration: 40min
backend: { slots: 512 }
clients:
  - { name: victim, count: 20, rate: 12/min, work: { mean: 1s, distribution: log-normal } }
  - {
      name: long-1,
      count: 10,
      rate: 15/min,
      work: { mean: 8s, distribution: log-normal, sigma: 0.5 },
      start: 4min,
      stop: 9min,
    }
  - {
      name: long-2,
      count: 10,
      rate: 30/min,
      work: { mean: 8s, distribution: log-normal, sigma: 0.5 },
      start: 14min,
      stop: 19min,
    }
  - {
      name: long-3,
      count: 10,
      rate: 60/min,
      work: { mean: 8s, distribution: log-normal, sigma: 0.5 },
      start: 24min,
      stop: 34min,
    }
