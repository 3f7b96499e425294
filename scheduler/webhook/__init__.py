"""The admission webhook: it completes GPU pods, sends them to Allot, and denies what can never run."""
