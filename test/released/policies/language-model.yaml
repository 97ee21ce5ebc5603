# Teams share a language-model server that has an OpenAI-style API. Cost is counted in tokens.
upstream: http://127.0.0.1:8000
capacity: { concurrency: 2 } # as many as the server generates at once
holdStreams: true # the stream is the work
costField: usage.total_tokens
queue: { depth: 20, maxWait: 5min }
timeouts: { response: 10min, idle: 10min, drain: 10min }
classes:
  teams:
    weightPer: client
    limits: [{ name: tokens, rate: 1000000/24h, algorithm: sliding-log }]
  default:
    limits: [{ name: unknown-key, rate: 0/h, count: requests, message: This API key belongs to no team. }]
rules:
  - match: { header: { authorization: ["Bearer ${RESEARCH_KEY_1}", "Bearer ${RESEARCH_KEY_2}"] } }
    client: research
    class: teams
  - match: { header: { authorization: ["Bearer ${SUPPORT_KEY_1}", "Bearer ${SUPPORT_KEY_2}"] } }
    client: support
    class: teams
  # An estimate, which stands if the response reports no usage.
  - { match: { method: POST }, cost: 2000 }
