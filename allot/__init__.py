"""The `allot` command, and what only it uses."""
