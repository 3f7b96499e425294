"""The cluster at one position of the journal."""
