"""Production traces: taking them in, reading them as items, and scoring them."""
