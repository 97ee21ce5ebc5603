# A git forge or wiki under a swarm that poses as browsers. People, clones, feeds and real search crawlers get through.
upstream: http://127.0.0.1:3000
capacity: { concurrency: 4 } # the backend's workers
fairness: time
queue: { depth: 1000, maxWait: 30s } # room for a burst; a swarm's queue is kept short
client:
  trustProxy: [127.0.0.1] # the proxy that ends TLS
  newFor: 1s
challenge:
  secret: ${FAIRLANE_SECRET}
classes:
  default: { weight: 8 } # all regulars and holders of a pass together
  git: { weight: 4, weightPer: class }
  feeds: { weight: 2, weightPer: class }
  search: { weight: 2, weightPer: class }
  crawlers: { weight: 1, weightPer: class }
  newcomers: { weight: 1, weightPer: class }
  strangers: { weight: 1, weightPer: class }
rules:
  # The first rule to give a class wins.
  - { match: { ip: [{ file: googlebot.json }, { file: bingbot.json }] }, class: search }
  - { match: { crawler: [ai, search, misc] }, class: crawlers, group: [network:16/32, network] }
  - { match: { regular: true }, class: default }
  - {
      match: { path: ["*/info/refs", "*/git-upload-pack", "*/git-receive-pack", "*/info/lfs/*"] },
      class: git,
    }
  - { match: { path: ["*.rss", "*.atom"] }, class: feeds }
  - { match: { query: { p: ["*;a=rss*", "*;a=atom*"] } }, class: feeds } # gitweb, as in ?p=tool.git;a=rss
  - { match: { query: { feed: true } }, class: feeds } # MediaWiki
  - { match: { newcomer: true, pass: false }, class: newcomers }
  # In each class, one network gets one share.
  - { match: { regular: false }, class: strangers, group: [network:16/32, network] }
