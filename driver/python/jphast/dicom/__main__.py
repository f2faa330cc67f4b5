"""`python -m jphast.dicom`, which is the command `jphast-dicom`."""

import sys

from ._command import main

if __name__ == "__main__":
    sys.exit(main())
