"""Counts and token keys in, log-odds out. Knows nothing of mail or files."""
