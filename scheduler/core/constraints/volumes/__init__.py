"""The rules about volumes."""
