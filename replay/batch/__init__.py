"""Runs many clips through listeners, and makes a row of each."""
