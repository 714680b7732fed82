"""The Python API. What this module exports is public, and is listed in `exports.py`.

It is loaded at first use. The commands import only the modules that they need, and so start sooner.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rmbus.client.exports import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if not (name[:1].isupper() or name == "__all__"):  # Python asks for a submodule here before it imports it.
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module("rmbus.client.exports"), name)

    def __dir__() -> list[str]:
        return [*__getattr__("__all__")]
