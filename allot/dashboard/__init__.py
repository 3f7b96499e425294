"""The read-only page, and the server behind it."""
