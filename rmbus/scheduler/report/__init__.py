"""Reasons, explanations and load. They only read the state."""
