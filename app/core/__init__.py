"""What the chat and the features share: the session, stored records and the loaded model."""
