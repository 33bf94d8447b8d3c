import sys

from probebook.cli.main import main

sys.exit(main())
