# Uses every key of the released policy.
$schema: ./node_modules/fairlane/dist/policy.schema.json
capacity: { concurrency: { min: 2, max: 16 }, rate: 400/s, burst: 40, reserve: 1 }
perClient: { concurrency: 2, rate: 10r/s, burst: 3 }
queue: { depth: 50, total: 5000, maxWait: 5 seconds }
fairness: time
weightPer: client
classes:
  empty:
  paid:
    weight: 3
    weightPer: class
    capacity: { rate: 100/s, burst: 30, concurrency: 6 }
    perClient: { rate: 20/s, burst: 5, concurrency: unlimited }
    queue: { depth: 20, maxWait: 250ms }
    limits: [1000/h, { rate: 9000/30d, algorithm: fixed-window, count: requests }]
limits:
  - 60/min
  - rate: 500/h
    burst: 50
    algorithm: token-bucket
    count: cost
    name: hourly
    refund: [304]
    status: 503
    message: Ask us for more.
    dryRun: true
dryRun: false
client:
  key: [header:x-api-key, cookie:session, query:user, header:x-app+ip, ip]
  trustProxy: [10.0.0.0/8]
  ipHeader: x-real-ip
  ipv4Prefix: 24
  ipv6Prefix: 48
  max: 5000
  newFor: 30s
rules:
  - match:
      path: /search*
      method: [GET, POST]
      host: "*.example.com"
      header: { x-plan: paid }
      query: { q: true }
      cookie: { session: false }
      userAgent: curl
      ip: [198.51.100.0/24, { file: tor-exits.txt }]
      client: [acme]
      newcomer: false
    class: paid
    cost: 5
    limits: [10/s, { rate: 10MB/24h, count: bytes, algorithm: sliding-log }]
    holdStreams: true
  - { match: { crawler: [ai, search, misc] }, client: crawlers, class: empty }
  - { match: { path: /feed }, key: [query:reader, ip], limits: { rate: 96/24h, algorithm: sliding-counter } }
  - { match: { path: /health }, exempt: true }
holdStreams: false
cors: [https://app.example]
listen: 127.0.0.1:8080
upstream: http://127.0.0.1:3000
costHeader: x-cost
costField: usage.total_tokens
timeouts: { headers: 10s, connect: 5s, response: 1min, idle: 5min, drain: 30s }
admin: { listen: 127.0.0.1:8081, token: "${ADMIN_TOKEN}" }
cancelOnLeave: true
maxStreams: { perClient: 10, total: 1000 }
accessLog: true
store:
  { redis: "redis://127.0.0.1:6379", prefix: shop, onError: refuse, shareCapacity: true, deadline: 200ms }
