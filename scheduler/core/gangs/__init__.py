"""Gangs, and the waiting-time SLA that lets a gang or a lone pod collect room."""
