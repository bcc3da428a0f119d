# What to measure. `opengrade evaluators` lists the kinds and their config.
metrics:
  - {name: recall_3, kind: recall_at_k, config: {k: 3}}
  - {kind: mrr, config: {k: 3}}
  - {kind: must_contain}
  - {kind: latency, config: {max_ms: 3000}}

  # These need a judge: set LLM_MODEL, such as openai/gpt-6-luna, and its key.
  - {kind: groundedness}
  - {kind: answer_relevance}
  - {kind: correctness}
  - {kind: context_precision}
  - {kind: context_recall}
