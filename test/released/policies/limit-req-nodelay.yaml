# The same counts as nginx's
#   limit_req_zone $binary_remote_addr zone=one:10m rate=10r/s;
#   limit_req zone=one burst=20 nodelay;
upstream: http://127.0.0.1:3000
limits:
  - { rate: 10r/s, burst: 21, status: 503 } # nginx's burst, plus one
