"""What the reader sees in, readable tokens by field out. Knows nothing of counts."""
