# Many clients, each under any plausible limit, add up to a flood.
# fairlane simulate examples/scenarios/crowd.yaml --config examples/noisy-tenants.yaml --compare
duration: 9.5s
warmUp: 1.5s
backend: { slots: 4, backlog: 16, delay: 1ms }
clients:
  - { name: victim, count: 20, rate: 5/s, work: 10ms }
  - { name: noise, count: 30, rate: 50/s, work: 10ms }
