from datetime import datetime


def current_time() -> str:
    """The user's local date and time."""
    return datetime.now().astimezone().strftime("%A %d %B %Y, %H:%M %Z")
