"""Running an eval only until its answer is clear."""
