"""The recording format: making a recording from the history, and reading it back."""
