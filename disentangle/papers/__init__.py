"""The two papers' models as published: for research, not for serving."""
