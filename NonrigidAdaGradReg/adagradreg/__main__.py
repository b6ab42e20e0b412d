import sys

from adagradreg.cli import main

sys.exit(main())
