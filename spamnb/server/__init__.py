"""The resident server, which speaks the protocol of SpamAssassin's spamd."""
