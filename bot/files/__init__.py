"""Chat in files."""
