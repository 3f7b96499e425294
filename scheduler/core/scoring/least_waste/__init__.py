"""The `least-waste` policy: value each node by what recent pods could use of it, and lose the least."""
