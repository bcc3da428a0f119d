metrics:
  - contains
  - mrr
  - {kind: latency, config: {max_ms: 30000}}
