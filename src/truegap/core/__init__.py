"""The types that every step shares: runs, specs, scores, options and messages."""
