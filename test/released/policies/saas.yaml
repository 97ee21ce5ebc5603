# An API with plans. Limits say what a customer may spend; weights say who goes first when the backend is full.
upstream: http://127.0.0.1:3000
capacity: { concurrency: 8 }
weightPer: client
client: { key: [header:x-api-key, ip] }
classes:
  default: # the free plan
    weight: 1
    limits:
      - { name: second, rate: 10/s }
      - { name: minute, rate: 60/min, algorithm: sliding-log }
      - { name: hour, rate: 500/h, algorithm: sliding-log }
  pro:
    weight: 4
    limits:
      - { name: pro-second, rate: 100/s }
      - { name: pro-hour, rate: 50000/h, algorithm: sliding-counter }
rules:
  - { match: { path: /health }, exempt: true }
  # Keys, or better their fingerprints: "sha256:" and the first 16 digits of `printf %s KEY | sha256sum`.
  - { match: { client: [example-pro-key-1, example-pro-key-2] }, class: pro }
  - { match: { method: POST, path: /v1/reports }, cost: 10 }
