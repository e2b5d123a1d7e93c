"""Connecting spamnb to a mail system, and checking the connection."""
