"""The matching methods."""
