"""Everything that knows Matrix, on which Gitter runs."""
