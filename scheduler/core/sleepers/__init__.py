"""Which sleeping shape is to be tried next.

Most shapes that wait lack room, and any release or change of a node could be their cure. Waking them all
would cost an attempt for each, faster than attempts can be made. So the ledger lets them sleep, and each
worker holds all their requests against just the nodes that changed. Nothing here sways a decision: it only
chooses which is made next, and errs towards one more attempt.
"""
