"""What the commands and the dashboard say about a cluster."""
