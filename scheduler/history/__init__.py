"""Keeps the ledger's journal in NATS, where it outlives Redis."""
