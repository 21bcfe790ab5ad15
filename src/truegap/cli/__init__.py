"""One small file per command: parse, call the analysis, print."""
