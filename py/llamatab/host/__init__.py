"""The platform on CPython. It reaches servers, and runs no model itself."""
