"""The scheduler role: it keeps the ledger, decides, and sends orders to the binders."""
