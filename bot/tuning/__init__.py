"""Tuning a model on one community's own threads."""
