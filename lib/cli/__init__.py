"""The command line: running notebooks and rendering the book. Internal."""
