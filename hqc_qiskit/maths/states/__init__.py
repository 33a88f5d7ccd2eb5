"""One register's states: from rows, and joined into products."""
