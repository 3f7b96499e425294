"""The network as levels of domains, whether node labels, a Topology or HyperNodes describe it."""
