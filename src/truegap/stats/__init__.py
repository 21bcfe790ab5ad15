"""Statistical methods as pure functions, which know nothing of tables, options or output.

Most take a `sample.Sample` and return an `estimate.Fit`. `means` chooses the default confidence
intervals, and is the place to start reading. docs/methods.md lists the sources in full, and the
measured coverage of each method.
"""
