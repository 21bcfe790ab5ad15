"""People's labels, from a column, a table or an audit file.

`source` reads them, and `resolve` matches them to the rows of the scores, with the help of `tables`
and `stored`. `sampling` works out how the labelled cases were chosen, and whether at random.
"""
