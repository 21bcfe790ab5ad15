"""From files, frames and Python values to the one table of scores."""
