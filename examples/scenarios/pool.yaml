# A steady client has the backend to itself, until a flood comes from 1,000 keys that are used again and again.
# fairlane simulate examples/scenarios/pool.yaml --compare
duration: 150s
warmUp: 30s
backend: { slots: 4, backlog: 16, delay: 1ms }
clients:
  - { name: victim, rate: 100/s, work: 10ms }
  - { name: noise, rotate: 1000, rate: 1500/s, work: 10ms, start: 30s }
