"""Dynamic Resource Allocation on simulated nodes. It shares no definitions with the scheduler."""
