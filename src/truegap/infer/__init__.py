"""What the columns of a table mean. Each guess is an `Inference`, with its alternatives."""
