# Both ask for more than half, one twice as much as the other. Each is due half.
# fairlane simulate examples/scenarios/greedy.yaml --config examples/noisy-tenants.yaml --compare
duration: 9.5s
warmUp: 1.5s
backend: { slots: 4, backlog: 16, delay: 1ms }
clients:
  - { name: victim, rate: 1000/s, work: 10ms }
  - { name: noise, rate: 500/s, work: 10ms }
