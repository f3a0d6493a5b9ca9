"""Labels stored messages."""
