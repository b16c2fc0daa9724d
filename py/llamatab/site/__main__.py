import sys

from llamatab.site.cli import main

sys.exit(main())
