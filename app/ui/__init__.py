"""Markup, widgets, actions and the page that shows them. Nothing here knows of chats."""
