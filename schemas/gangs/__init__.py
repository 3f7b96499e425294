"""Gangs: how pods name one, and the objects that say what one needs."""
