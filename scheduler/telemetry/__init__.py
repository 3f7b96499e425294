"""The scheduler's metrics and spans."""
