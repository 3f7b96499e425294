"""What every process shares: settings, clients, logs, health and shutdown."""
