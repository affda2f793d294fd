# Users keep files like this one, so every release must read it to the same values.
# Add a new file for new keys, and leave this one as it is.
max_hosts: 5000
default:
  rate: 120/min
  burst: 4
  jitter: 250ms
  concurrency: 3
  max_queue: 1000
  max_wait: 1m30s
  max_pause: 1d
  retry: {attempts: 3, base_delay: 500ms, max_delay: 20s, budget: 0.5}
  breaker: {failures: 7, cooldown: 2s, max_cooldown: 3m, wait: 45s}
  timeout: {connect: 5s, write: 6s, header: 7s, read: off, attempt: 9m, total: 1h}
  user_agent: mybot/1.0 (+https://example.com/bot)
  adaptive: off
  quota: on
  blocked: {after: 12, pause: 2h}
  robots: off
  split_by: [Authorization, X-Tenant]
hosts:
  api.example.com: &api
    rate: 7200/h
    burst: 100
    split_by: Authorization
  api.example.com/search/:
    <<: *api
    rate: 5/10s
    group: search
  "*.example.org":
    concurrency: 1
    retry: {attempts: 2}
    preset: crawler
    split_by: []
  "[::1]:8080":
    rate: off
