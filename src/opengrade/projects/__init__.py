"""What a project holds beside its runs: datasets, experiments, metrics sets and tokens."""
