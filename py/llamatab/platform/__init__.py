"""What the library needs from its surroundings, as protocols and plain data.

`llamatab.browser` and `llamatab.host` implement them, and `llamatab.environment` picks one.
"""
