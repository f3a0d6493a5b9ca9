"""What `/threads` and `!threads` do, free of any platform."""
