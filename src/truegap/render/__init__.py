"""Blocks to terminal text, Markdown, HTML and SVG."""
