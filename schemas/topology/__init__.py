"""Network topology: the objects that describe a tree, and how a workload asks for a place in one."""
