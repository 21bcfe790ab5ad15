"""People's labels from any source, as one sample, with one check that it is random."""
