"""Joining the parts of each fix: the rows of a file, and live measurements, embeddings and latents."""
