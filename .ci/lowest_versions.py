"""Prints a requirements file with the lowest release of each dependency that pyproject.toml allows.

A bound need not name a release, so pip is asked which there are. It needs `packaging`.
"""

import re
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version


def lowest(text):
    need = Requirement(text)
    if not any(each.operator in (">=", ">", "~=") for each in need.specifier):
        return text
    argv = [sys.executable, "-m", "pip", "index", "versions", "--pre", need.name]
    listing = subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True).stdout
    releases = re.search(r"^Available versions: (.*)", listing, re.M)[1].split(", ")
    need.specifier &= f"=={min(need.specifier.filter(releases), key=Version)}"
    return str(need)


project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
extras = [
    each for name, needs in project["optional-dependencies"].items() if name != "test" for each in needs
]
with ThreadPoolExecutor(4) as pool:
    print(*pool.map(lowest, project["dependencies"] + extras), sep="\n")
