"""Builds the files that every site shares. It needs a checkout, npm and pip."""
