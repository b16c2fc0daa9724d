"""Parsers and writers of text and files. Nothing here does I/O of its own."""
