"""The real scheduler without any server."""
