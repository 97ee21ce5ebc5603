# No one client is greedy, but the 2 s requests of thirty add up to three times the backend, whose queue has no bound.
# fairlane simulate examples/scenarios/slow-crowd.yaml --compare
duration: 130s
warmUp: 10s
backend: { slots: 4, delay: 1ms }
clients:
  - { name: victim, count: 20, rate: 5/s, work: 10ms }
  - { name: noise, count: 30, rate: 12/min, work: 2s }
