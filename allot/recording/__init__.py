"""Recordings: making them from the history, reading them, and all that `allot replay` does with them."""
