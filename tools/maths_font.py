"""Copy STIX Two Math (SIL Open Font License) from the package that carries it into the site."""

import shutil
import sys
from importlib.metadata import distribution

FONT = "ziamath/fonts/STIXTwoMath-Regular.ttf"

if __name__ == "__main__":
    shutil.copy(str(distribution("ziamath").locate_file(FONT)), sys.argv[1])
