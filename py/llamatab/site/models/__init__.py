"""Gets a model ready to publish: finds or downloads it, converts it, and packs it."""
