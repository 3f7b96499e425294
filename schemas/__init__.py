"""Every message and stored record, and how Kubernetes objects are read into them. No I/O."""
