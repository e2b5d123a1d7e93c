"""What spamnb does for its user. Knows nothing of click, and prints nothing."""
