"""What is measured, which way is good, what counts as one case, and what must hold."""
