# Crawlers never take over: all of them together get 15 of the site's 25 requests a second.
upstream: http://127.0.0.1:3000
capacity: { rate: 25/s, burst: 200 } # the whole site
limits: [{ rate: 1/s, burst: 20 }] # each address
queue: { depth: 0 } # refuse at once; nothing waits
classes:
  ai: { capacity: { rate: 5/s, burst: 60 } }
  search: { capacity: { rate: 5/s, burst: 60 } }
  misc: { capacity: { rate: 5/s, burst: 60 } }
rules:
  - { match: { crawler: ai }, class: ai }
  - { match: { crawler: search }, class: search }
  - { match: { crawler: misc }, class: misc }
