"""Files that any tool may write: CSV, JSON, Parquet and workbooks."""
