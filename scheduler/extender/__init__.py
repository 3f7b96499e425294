"""Allot as a kube-scheduler extender: the same core, ledger and binders, without the queue."""
