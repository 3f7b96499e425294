"""Decisions as pure functions of a view: no I/O, no clock, no global randomness."""
