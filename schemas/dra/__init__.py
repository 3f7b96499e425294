"""Dynamic Resource Allocation: devices that drivers publish, and the claims that pods make on them."""
