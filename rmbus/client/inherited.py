"""What submitted work takes from the process that submits it."""

import os
import re
import resource
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from rmbus.messages.apps import LimitName

_BROKER_PASSWORD = re.compile(r"amqps?://[^\s/@]*:[^\s/]*@", re.IGNORECASE)
SURROGATE = re.compile("[\ud800-\udfff]")


def callers_environment() -> dict[str, str]:
    return fit_to_pass_on(os.environ)


def fit_to_pass_on(environment: Mapping[str, str]) -> dict[str, str]:
    """All but broker credentials and what is not UTF-8."""
    return {
        name: value
        for name, value in environment.items()
        if name and name != "RMBUS_BROKER" and not _BROKER_PASSWORD.search(value) and not SURROGATE.search(name + value)
    }


def callers_process() -> dict[str, Any]:
    """This process's umask and soft limits. Asking `os.umask` would change it for a moment, in every thread."""
    umask = re.findall(r"^Umask:\s*(\d+)", Path("/proc/self/status").read_text(errors="replace"), re.MULTILINE)
    limits = {name: resource.getrlimit(getattr(resource, f"RLIMIT_{name.upper()}"))[0] for name in get_args(LimitName)}
    return {"umask": int(umask[0], 8), "limits": limits}
