"""Judging mail that is already delivered, and moving the spam."""
