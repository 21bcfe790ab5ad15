"""Results that are already in Python."""
