"""Replays of audits, for the coverage and width of corrected intervals."""
