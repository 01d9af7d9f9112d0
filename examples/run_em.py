"""`mpdrg train` as a script, for launchers: `accelerate launch examples/run_em.py RECIPE.yaml --output_dir DIR`."""

import sys

from mpdrg.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
