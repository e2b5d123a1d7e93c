"""From mailboxes to a published model."""
