"""Builds the files that every site shares. Needs a checkout, npm and pip; wheels leave it out."""
