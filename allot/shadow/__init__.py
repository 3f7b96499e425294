"""Allot beside another scheduler: it reads the cluster, and decides only in memory."""
