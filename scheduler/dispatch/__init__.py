"""Derives orders from the view, and sends each again until facts show its outcome.

Nothing here is stored: a worker that takes over derives the same orders from the same ledger.
"""
