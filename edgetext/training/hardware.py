"""Where training runs: the device, and this process's place among those that torchrun started."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch

from edgetext.runtimes.errors import RuntimeUnavailableError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


class Place(NamedTuple):
    device: torch.device
    rank: int
    processes: int


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device computes in it. Elsewhere it is emulated, or cuDNN lacks it, and FP32 is used."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported() and torch.backends.mkldnn.is_available()


@contextmanager
def take_place(name: str) -> Iterator[Place]:
    """`name` is auto, cpu, cuda or cuda:N."""
    rank, processes = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', '0')}"
    devices = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if name not in devices:
        raise RuntimeUnavailableError(f"torch sees no device {name} here. Use --device with {' or '.join(devices)}.")
    device = torch.device(name)
    if device.type == "cuda":
        torch.cuda.set_device(device)  # cuDNN's benchmark mode stays off: it takes a minute for each crop size.
    if platform.libc_ver()[0] == "glibc":
        # glibc hands each large activation back to the kernel, and faulting it in again takes a third of a step.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    if processes > 1:
        torch.distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Place(device, rank, processes)
    finally:
        if processes > 1:
            torch.distributed.destroy_process_group()
