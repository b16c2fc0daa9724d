"""Numbers of bytes, for people to read."""


def format_size(size: float) -> str:
    """Bytes in decimal units, as download pages show them."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.{2 if unit == 'GB' else 1}f} {unit}"
    return f"{size:.0f} B"
