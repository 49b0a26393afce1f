"""Speed measured side by side with the alternatives: `python -m benchmarks [NAME...]`."""
