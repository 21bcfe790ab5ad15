"""The pages that run on loopback."""
