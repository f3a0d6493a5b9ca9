"""Builds a model from labelled corpora. Labelling never imports this package."""
