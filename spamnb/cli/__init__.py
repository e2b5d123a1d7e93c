"""Options, output and exit codes. No arithmetic."""
