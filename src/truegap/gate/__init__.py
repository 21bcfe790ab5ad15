"""The only place that decides whether a gate passes."""
