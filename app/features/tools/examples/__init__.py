"""Tools that every site offers. Their source is what the user sees and edits."""
