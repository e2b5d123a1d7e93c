"""The model file and the ledger. Knows nothing of mail or of scoring."""
