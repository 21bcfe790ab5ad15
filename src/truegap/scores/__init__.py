"""The one table of scores, and how it reduces to cases and pairs."""
