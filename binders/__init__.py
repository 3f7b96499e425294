"""The binder role: the only writer of pods and node locks."""
