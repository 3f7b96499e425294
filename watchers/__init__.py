"""The watcher role: it lists and watches Kubernetes, and publishes what scheduling reads."""
