"""cbmq measured beside its peers, and alone under load. Run `python -m benchmarks --help`."""
