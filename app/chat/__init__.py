"""The chat: composer, thread, sidebar and the turn. It knows the `Feature` protocol alone."""
