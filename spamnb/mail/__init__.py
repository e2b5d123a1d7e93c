"""Bytes in, what the reader sees out. Knows nothing of tokens."""
