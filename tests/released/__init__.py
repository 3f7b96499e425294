"""What each release offered, and the tests that it is still offered."""
