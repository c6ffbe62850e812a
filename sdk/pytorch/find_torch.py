"""Prints, as JSON, what the build must know of the PyTorch that the backend will run with."""

import json
import os
import subprocess
import sys
from pathlib import Path

OLDEST = (2, 14)  # As in pyproject.toml.


def imported() -> dict[str, str] | None:
    try:
        import torch
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        return None
    if torch.__version__ < OLDEST:
        return None
    folder = Path(torch.__file__).parent
    # Conda keeps the headers with the environment's others.
    places = [folder / "include", (folder / "lib/libc10.so").resolve().parents[1] / "include"]
    include = next((place for place in places if (place / "ATen").is_dir()), None)
    if include is None:
        sys.exit(f"PyTorch {torch.__version__} has no C++ headers in {places[0]} or {places[1]}")
    return {
        "version": str(torch.__version__),
        "folder": str(folder),
        "include": str(include),
        "gpu": "hip" if torch.version.hip else "cuda",
        "abi": str(int(torch.compiled_with_cxx11_abi())),
    }


def installed() -> dict[str, str] | None:
    """The one in the environment that pip installs into, which two variables hide from a build."""
    unhidden = {
        name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONNOUSERSITE")
    }
    answer = subprocess.check_output([sys.executable, __file__, "--imported"], env=unhidden, text=True)
    found: dict[str, str] | None = json.loads(answer.splitlines()[-1])
    return found


if __name__ == "__main__":
    if sys.argv[1:] == ["--imported"]:
        print(json.dumps(imported()))
    elif facts := installed() or imported():
        print(json.dumps(facts))
    else:
        sys.exit(
            f"Weft's backend needs PyTorch {OLDEST[0]}.{OLDEST[1]} or later: pip install --upgrade torch"
        )
