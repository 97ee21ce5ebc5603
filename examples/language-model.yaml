# Teams share a language-model server, by tokens.
upstream: http://127.0.0.1:8000 # vLLM. llama.cpp is on port 8080, and Ollama on 11434
upstreamHost: upstream # Ollama refuses any Host but its own
listen: 127.0.0.1:4000
tokens: true
capacity: { concurrency: 2 } # as many as the server generates at once
queue: { maxWait: 5min } # a batch may wait this long; a queue that will not drain is kept short
timeouts: { response: 10min, idle: 10min, drain: 10min }
classes:
  teams:
    weightPer: client
    limits:
      - {
          name: tokens,
          rate: 1000000/24h,
          algorithm: sliding-log,
          message: Your team has spent its tokens for the day.,
        }
rules:
  # OpenAI's and Ollama's clients send the key as Authorization, and Anthropic's as X-Api-Key.
  - match: { header: { authorization: ["Bearer ${RESEARCH_KEY_1}", "Bearer ${RESEARCH_KEY_2}"] } }
    client: research
    class: teams
  - match: { header: { x-api-key: ["${RESEARCH_KEY_1}", "${RESEARCH_KEY_2}"] } }
    client: research
    class: teams
  - match: { header: { authorization: ["Bearer ${SUPPORT_KEY_1}", "Bearer ${SUPPORT_KEY_2}"] } }
    client: support
    class: teams
  - match: { header: { x-api-key: ["${SUPPORT_KEY_1}", "${SUPPORT_KEY_2}"] } }
    client: support
    class: teams
  - match: { not: { client: [research, support] } }
    deny: { status: 401, message: This API key belongs to no team. }
