# Users keep files like this one, so every release must read it to the same values.
default:
  limits: [10/s per domain, {max: 20, scope: client}]
hosts:
  llm.example.com:
    split_by: [Authorization]
    limits:
      - 500/min
      - 30000 tokens/min
      - name: daily
        max: 1500000
        window: 1d
        burst: 2000
        unit: tokens
        scope: host
  llm.example.com/v1/models:
    limits: [off/min, 100/10s]
