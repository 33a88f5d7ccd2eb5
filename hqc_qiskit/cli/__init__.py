"""Layer 1, the command line: it parses, calls and prints."""
