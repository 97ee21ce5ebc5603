# An API with plans. Limits say what a customer may spend; weights say who goes first when the backend is full.
upstream: http://127.0.0.1:3000
capacity: { concurrency: 4 } # the backend's workers
fairness: time # share the workers' time, and keep room for quick calls beside slow ones
weightPer: client # each organisation counts for its plan's weight
queue: { depth: 20 } # a waiting request holds some of its organisation's budget

jwt:
  jwks: https://id.example/jwks.json
  issuer: https://id.example
  audience: api
client:
  key: [claim:sub, ip]
  group: [claim:org]

classes:
  default: # the free plan
    weight: 1
    limits:
      - { name: free-user, rate: 10/s, burst: 50 }
      - { name: free-org, rate: 10000/24h, algorithm: sliding-counter, per: group }
  paid:
    weight: 4
    limits:
      - { name: paid-user, rate: 100/s, burst: 500 }
      - { name: paid-org, rate: 1000000/24h, algorithm: sliding-counter, per: group }
  webhooks: # go first, and find a worker free even while reports hold the others
    priority: 1
    capacity: { reserve: 1 }

rules:
  # These two need no token, so they are only for your own network and for your payment provider's addresses.
  - { match: { path: /health, ip: [127.0.0.1, 10.0.0.0/8] }, exempt: true }
  - { match: { path: /webhooks/*, ip: 198.51.100.0/24 }, class: webhooks, deny: false }
  # A browser sends no token with a preflight.
  - { match: { verified: false, not: { method: OPTIONS } }, deny: 401 }
  - { match: { claim: { plan: paid } }, class: paid }
  - { match: { method: POST, path: /v1/reports }, cost: 10 }
