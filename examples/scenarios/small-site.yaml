# Three people read a site that has two workers. Then a swarm of 2,000 addresses asks for six times its capacity.
# fairlane simulate examples/scenarios/small-site.yaml --compare
duration: 10min
warmUp: 150s
backend: { slots: 2, delay: 1ms }
clients:
  - { name: victim, count: 3, rate: 10/min, work: { mean: 300ms, distribution: log-normal, sigma: 0.5 } }
  - {
      name: noise,
      rotate: 2000,
      rate: 40/s,
      work: { mean: 300ms, distribution: log-normal, sigma: 0.5 },
      start: 2min,
    }
