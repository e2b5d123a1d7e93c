"""Mail stores in, message bytes and folder roles out. Knows nothing of MIME."""
