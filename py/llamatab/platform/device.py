"""How much memory a device has, as far as a page can tell."""

import re

# A phone ends a tab long before its memory is full. Under the estimate's rule, these figures leave
# a tab 1.6 GB on an iPhone and 2.1 GB on Android, whatever the phone has.
_PHONES = {"iPhone|iPad|iPod": 3 << 30, "Android": 4 << 30}


def device_memory(user_agent: str, reported_gibibytes: float | None) -> int | None:
    """None where the browser keeps it private, as Safari and Firefox do on a desktop."""
    limits = [limit for system, limit in _PHONES.items() if re.search(system, user_agent)]
    if reported_gibibytes:
        limits.append(int(reported_gibibytes * 2**30))
    return min(limits, default=None)
