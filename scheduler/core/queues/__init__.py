"""Queues: what each is entitled to, what it holds, and which goes next."""
