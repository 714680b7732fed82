"""The GPUs that this agent may hand out, named as CUDA_VISIBLE_DEVICES names them."""

import importlib
import os
from contextlib import suppress
from itertools import takewhile
from typing import Any

import structlog

log = structlog.get_logger()


def found() -> list[str]:
    """Those that NVIDIA's library sees and the agent's variable allows. A GPU in MIG mode counts as its instances."""
    has_driver = os.access("/proc/driver/nvidia", os.F_OK) or os.access("/dev/nvidiactl", os.F_OK)
    try:
        nvml = importlib.import_module("pynvml")
    except ImportError:
        if has_driver:
            log.warning("this machine has an NVIDIA driver; install rmbus[gpu] to offer its GPUs")
        return []
    try:
        nvml.nvmlInit()
        devices = _devices(nvml, _allowed())
        nvml.nvmlShutdown()
    except nvml.NVMLError as error:
        if has_driver:
            log.warning("NVIDIA's driver does not answer, so no GPU is offered", cause=str(error))
        return []
    return devices


def names(count: int) -> list[str]:
    """The names of the `count` GPUs that the node offers. Raises ValueError if it may not use so many."""
    if not count:
        return []
    allowed, devices = _allowed(), found()
    if count <= len(devices):
        return devices[:count]
    # The operator may know of GPUs that the library doesn't.
    if allowed is None:
        if not all(map(str.isdecimal, devices)):
            raise ValueError(f"the capacity has {count} GPUs, but with its MIG instances the node has {len(devices)}")
        return list(map(str, range(count)))
    if count > len(allowed):
        value = os.environ["CUDA_VISIBLE_DEVICES"]
        raise ValueError(f"the capacity has {count} GPUs, but CUDA_VISIBLE_DEVICES={value} allows {len(allowed)}")
    return allowed[:count]


def _allowed() -> list[str] | None:
    """As for CUDA, the list ends at the first entry that can't be a device, such as -1."""
    value = os.environ.get("CUDA_VISIBLE_DEVICES")
    if value is None:
        return None
    entries = (entry.strip() for entry in value.split(","))
    return list(dict.fromkeys(takewhile(lambda each: each.isdecimal() or each.startswith(("GPU-", "MIG-")), entries)))


def _devices(nvml: Any, allowed: list[str] | None) -> list[str]:
    indices = range(nvml.nvmlDeviceGetCount())
    instances = {index: _mig_instances(nvml, index) for index in indices}
    devices: dict[tuple[int, str], str] = {}  # By GPU and instance, so that two names for one device count once.
    for name in list(map(str, indices)) if allowed is None else allowed:
        matches: dict[tuple[int, str], str] = {}
        for index, parts in instances.items():
            if name == str(index) or (name.startswith("GPU-") and _uuid(nvml, index).startswith(name)):
                matches |= {(index, ""): name} if parts is None else {(index, part): part for part in parts}
            elif parts and name.startswith(f"MIG-{_uuid(nvml, index)}/"):
                matches[index, name] = name  # Drivers before R470 name an instance by its GPU.
            else:
                matches |= {(index, part): part for part in parts or () if part.startswith(name)}
        if not matches:
            log.warning("no usable GPU has this name", name=name)
        devices |= matches
    return list(devices.values())


def _uuid(nvml: Any, index: int) -> str:
    return str(nvml.nvmlDeviceGetUUID(nvml.nvmlDeviceGetHandleByIndex(index)))


def _mig_instances(nvml: Any, index: int) -> list[str] | None:
    """None unless the GPU is in MIG mode."""
    try:
        gpu = nvml.nvmlDeviceGetHandleByIndex(index)
        if not nvml.nvmlDeviceGetMigMode(gpu)[0]:
            return None
    except Exception:  # Most GPUs, and older libraries, know nothing of MIG.
        return None
    instances = []
    for slot in range(nvml.nvmlDeviceGetMaxMigDeviceCount(gpu)):
        with suppress(nvml.NVMLError):  # The slot is empty.
            instances.append(str(nvml.nvmlDeviceGetUUID(nvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, slot))))
    return instances
