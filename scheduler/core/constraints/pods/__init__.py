"""The rules about other pods: affinity, anti-affinity and topology spread."""
