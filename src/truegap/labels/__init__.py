"""People's labels, from a column, a table or an audit file.

`source` reads them. `resolve` matches them to the rows of the scores, with the help of `tables`,
`draws` and `stored`. `sampling` works out how the labelled cases were chosen, and if at random.
"""
