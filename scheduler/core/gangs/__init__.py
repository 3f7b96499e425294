"""What a gang is: its members, its minimum and its status. `actions` decides it."""
