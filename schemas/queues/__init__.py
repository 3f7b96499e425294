"""Queues: the shares of teams, as KAI, Volcano and Allot itself state them."""
