class ModelError(Exception):
    """A model cannot be loaded, trained or scored. The message names the cause."""
