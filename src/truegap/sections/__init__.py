"""The optional sections that several results share, each beside its computation."""
