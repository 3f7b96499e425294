"""Which devices of DRA drivers can serve a claim on one node."""
