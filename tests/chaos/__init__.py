"""The seeded fault run. `python -m tests.chaos --help` lists its options."""
