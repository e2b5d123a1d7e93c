"""From a message and a model to a verdict, and the reasons for it."""
