"""Models in the browser's storage."""
