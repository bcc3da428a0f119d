"""What every subject builds on: items, results, errors, ports and records."""
