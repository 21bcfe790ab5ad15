"""Frozen results. Each describes itself as blocks, for any renderer to show."""
