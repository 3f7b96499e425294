"""One pod against the nodes, by every rule."""
