"""What labelled messages add up to: conversations with a title and a status."""
