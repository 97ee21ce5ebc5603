# The same counts as nginx's
#   limit_req_zone $binary_remote_addr zone=one:10m rate=10r/s;
#   limit_req zone=one burst=20;
#   limit_req_status 429;
upstream: http://127.0.0.1:3000
perClient: { rate: 10r/s }
queue: { depth: 20, maxWait: unlimited } # one goes at once, and nginx's burst waits
