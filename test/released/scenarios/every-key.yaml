# Uses every key of the released scenario.
duration: 40s
warmUp: 10s
seed: 7
backend: { slots: 64, backlog: 100, slowdown: 0.1, delay: 2ms, changes: [{ at: 20s, slots: 48 }] }
clients:
  - name: open
    class: paid
    count: 3
    rate: 20/s
    arrivals: even
    burst: 2
    start: 15s
    stop: 35s
    cost: 2
    work:
      [
        { mean: 10ms, distribution: exponential, weight: 3 },
        { mean: 30ms, distribution: log-normal, sigma: 0.5 },
      ]
    retry: retry-after
    retries: 2
  - { name: closed, concurrency: 4, think: 50ms, work: { mean: 48ms, distribution: constant }, rotate: 5 }
  - name: routed
    rate: 50/s
    arrivals: random
    rotate: true
    request: { method: POST, path: /reports, headers: { x-plan: paid }, ip: 203.0.113.9 }
