"""The built-in processors. Each module also runs as a script, as a template in the editor."""
