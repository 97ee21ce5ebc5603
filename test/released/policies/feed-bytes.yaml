# A feed with a budget of bytes. Whatever the backend answers with 304 is free.
upstream: http://127.0.0.1:3000
capacity: { concurrency: 4 } # as many as the backend works on at once
rules:
  - match: { path: /cgi, query: { action: rss } }
    limits:
      - { name: feed-bytes, rate: 10MB/24h, algorithm: sliding-log, count: bytes, status: 503 }
      - { name: feed, rate: 96/24h, algorithm: sliding-log, refund: [304], status: 503 }
