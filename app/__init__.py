"""The chat application: state, actions and views. It uses only the library's public API."""
