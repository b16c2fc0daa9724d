"""The logit lab: saved processors, their editor, the token view and the console."""
