"""scikit-build-core, but PyTorch is fetched for the build only if none is installed.

As a plain requirement it would always be the newest, and a backend runs only with the one it was built for.
"""

from scikit_build_core import build
from scikit_build_core.build import (
    build_sdist,
    build_wheel,
    get_requires_for_build_sdist,
    prepare_metadata_for_build_wheel,
)

import find_torch

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]


def get_requires_for_build_wheel(config_settings: dict[str, str | list[str]] | None = None) -> list[str]:
    torch = [] if find_torch.installed() else ["torch>={}.{}".format(*find_torch.OLDEST)]
    return [*build.get_requires_for_build_wheel(config_settings), *torch]
