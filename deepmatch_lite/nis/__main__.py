"""What ``make data`` runs: `python -m deepmatch_lite.nis [URL ...]`."""

import sys

from .nhds import URLS, download

if __name__ == "__main__":
    try:
        print(download(sys.argv[1:] or URLS))
    except ValueError as error:
        sys.exit(str(error))
