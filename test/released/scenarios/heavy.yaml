# The noisy client sends fewer requests than its victim, but each is ten times the work.
# fairlane simulate examples/scenarios/heavy.yaml --config examples/noisy-tenants.yaml --compare
duration: 9.5s
warmUp: 1.5s
backend: { slots: 4, backlog: 16, delay: 1ms }
clients:
  - { name: victim, rate: 100/s, work: 10ms }
  - { name: noise, rate: 60/s, work: 100ms }
