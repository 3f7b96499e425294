"""Whether a pod fits one node, or many at once, by the node's own counters."""
