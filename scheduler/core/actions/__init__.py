"""What is done for a unit: reserve room, preempt for it, or collect it."""
