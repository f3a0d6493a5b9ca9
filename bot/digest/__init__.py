"""What a digest says, and when it is posted. Free of any platform."""
