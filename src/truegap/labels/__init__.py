"""People's labels, from a column, a table or an audit file.

`source` reads them. `resolve` matches them to the rows of the scores, with the help of `stored` for
an audit file. `sampling` works out how the labelled cases were chosen, and whether at random.
"""
