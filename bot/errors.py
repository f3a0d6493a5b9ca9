class UnbraidError(Exception):
    """A failure that the operator can mend. Its message is one line, without chat text or tokens."""
