"""The engine plug-in, and the relinker that prepares wllama for it."""
