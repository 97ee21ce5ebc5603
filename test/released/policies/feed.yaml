# A feed that each reader may fetch in full 96 times in any 24 hours.
upstream: http://127.0.0.1:3000
capacity: { concurrency: 4 } # as many as the backend works on at once
rules:
  # Many readers share a Tor exit, so they are told apart by user name.
  - match: { ip: { file: tor-exits.txt } }
    key: [query:username, cookie:username]
  - match:
      path: /cgi
      query: { action: rss }
      header: { if-none-match: false, if-modified-since: false }
    limits:
      - name: feed
        rate: 96/24h
        algorithm: sliding-log
        status: 503
        message: Fetch the feed at most every 15 minutes, or send If-Modified-Since.
