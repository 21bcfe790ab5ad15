"""From a spec and its scores to an estimate."""
