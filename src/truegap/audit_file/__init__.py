"""The audit file, an SQLite database of drawn cases and people's labels for them.

`truegap.audit` writes these files, and `truegap.labels` reads them. Users keep them for years, so
the schema, the hashes and the ids on sheets are a stored format.
"""
