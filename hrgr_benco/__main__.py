import sys

from hrgr_benco.cli import main

if __name__ == "__main__":
    sys.exit(main())
