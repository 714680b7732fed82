"""Which GPUs an agent offers, on a pretended machine with two plain GPUs and one that MIG has split in two."""

import sys
import types

import pytest

from rmbus.agent import gpus, machine

MIG = {(2, 0): "MIG-x1", (2, 2): "MIG-y2"}


class NVMLError(Exception):
    pass


def mig_mode(gpu):
    if gpu == 0:
        raise NVMLError("not supported")
    return [gpu == 2, gpu == 2]


def mig_instance(gpu, slot):
    if (gpu, slot) not in MIG:
        raise NVMLError("not found")
    return gpu, slot


@pytest.fixture
def allow(monkeypatch):
    library = types.SimpleNamespace(
        NVMLError=NVMLError,
        nvmlInit=list,
        nvmlShutdown=list,
        nvmlDeviceGetCount=lambda: 3,
        nvmlDeviceGetHandleByIndex=int,
        nvmlDeviceGetUUID=lambda device: MIG.get(device) or f"GPU-{device}abc",
        nvmlDeviceGetMigMode=mig_mode,
        nvmlDeviceGetMaxMigDeviceCount=lambda _: 7,
        nvmlDeviceGetMigDeviceHandleByIndex=mig_instance,
    )
    monkeypatch.setitem(sys.modules, "pynvml", library)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return lambda value: value is None or monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)


@pytest.mark.parametrize(
    ("value", "offered"),
    [
        (None, ["0", "1", "MIG-x1", "MIG-y2"]),
        ("", []),
        (" 1, 0 ", ["1", "0"]),
        ("1,-1,0", ["1"]),
        ("1,7", ["1"]),
        ("1,GPU-1a", ["GPU-1a"]),
        ("GPU-2abc", ["MIG-x1", "MIG-y2"]),
        ("MIG-y2,0", ["MIG-y2", "0"]),
    ],
)
def test_it_offers_what_its_variable_allows(allow, value, offered):
    allow(value)
    assert gpus.names(machine.capacity().get("gpu", 0)) == offered


def test_a_stated_capacity_takes_from_the_list_and_cannot_pass_it(allow, monkeypatch):
    with pytest.raises(ValueError, match="the node has 4"):
        gpus.names(5)
    monkeypatch.setitem(sys.modules, "pynvml", None)
    assert gpus.names(2) == ["0", "1"]
    allow("5,GPU-ff")
    assert (gpus.names(1), gpus.names(2)) == (["5"], ["5", "GPU-ff"])
    with pytest.raises(ValueError, match="CUDA_VISIBLE_DEVICES=5,GPU-ff allows 2"):
        gpus.names(3)
