"""Finds the pods whose eviction makes room for another, on the ordinary fit routine.

Arithmetic (`bounds`, `guess_victims`) only says where to look first. What counts is the verdict of an
`Attempt` on a draft without the victims, so every vendor and constraint takes part without code here.
"""
