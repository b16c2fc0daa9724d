"""Brings the shared files up to date, and prints where each lies, as JSON."""

import json
import sys

from llamatab.errors import LlamatabError
from toolchain.assemble import shared_files

try:
    print(json.dumps(shared_files(), default=str))
except LlamatabError as error:
    sys.exit(str(error))
