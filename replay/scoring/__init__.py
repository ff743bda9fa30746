"""The contest's metric, and reports on it."""
