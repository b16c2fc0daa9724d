"""The screen on which chats are exported, imported and erased."""
