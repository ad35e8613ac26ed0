"""Where training runs: the device, its number format, and the other processes under torchrun."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, cast

import psutil
import torch
from torch import Tensor, distributed, nn
lazy from torch.distributed.fsdp import fully_shard
lazy from torch.distributed.tensor import distribute_tensor

from nextword.errors import NextwordError
from nextword.nn.devices import find_device
from nextword.nn.transformer import Block
from nextword.train.order import Parallel

HOST_ACTIVATION_BYTES = 2 * 2**30  # for one pass on a CPU or MPS; a larger batch is accumulated


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype  # of the arithmetic; weights and optimizer state stay in fp32
    rank: int = 0
    processes: int = 1

    @property
    def is_leader(self) -> bool:
        """The one process that writes and reports."""
        return self.rank == 0

    @property
    def activation_bytes(self) -> int:
        is_cuda = self.device.type == "cuda"
        return torch.cuda.get_device_properties(self.device).total_memory // 3 if is_cuda else HOST_ACTIVATION_BYTES

    @property
    def flops(self) -> float:
        """Roughly what a small model gets from it in a second. A fixed figure, so that a choice of size repeats."""
        per_core = 1e11 if self.dtype == torch.bfloat16 else 4e10
        each = {"cuda": 2e13, "mps": 1e12}.get(self.device.type, per_core * min(torch.get_num_threads(), 8))
        return each * self.processes

    @property
    def summary(self) -> str:
        return f"on {self.device.type} in {str(self.dtype).removeprefix('torch.')}"

    def check_room(self, parameters: int, parallel: Parallel, frozen: bool = False) -> None:
        """Refuse a model whose weights, gradients and momentum alone are more than the device's memory."""
        needed = (4 if frozen else 12) * parameters / (self.processes if parallel == "fsdp" else 1)
        if self.device.type == "cuda":
            memory = torch.cuda.get_device_properties(self.device).total_memory
        else:
            memory = psutil.virtual_memory().total
        if needed > memory:
            raise NextwordError(
                f"Training {parameters:,} parameters needs over {needed / 1e9:,.0f} GB of memory, and the device has "
                f"{memory / 1e9:,.0f}. Choose a smaller size, or shard it under torchrun with --parallel fsdp."
            )

    def autocast(self) -> AbstractContextManager[Any]:
        return nullcontext() if self.dtype == torch.float32 else torch.autocast(self.device.type, self.dtype)

    def summed(self, *values: float) -> list[float]:
        """Each value added up over all processes, which also makes them wait for one another."""
        if self.processes == 1:
            return list(values)
        sums = torch.tensor(values, dtype=torch.float64, device=self.device)
        distributed.all_reduce(sums)
        return sums.tolist()

    def gathered[T](self, value: T) -> list[T]:
        """Every process's value, by rank."""
        values = [value] * self.processes
        if self.processes > 1:
            distributed.all_gather_object(values, value)
        return values

    def leaders(self, tensor: Tensor) -> Tensor:
        """The leader's value of a tensor."""
        tensor = tensor.to(self.device).contiguous()
        if self.processes > 1:
            distributed.broadcast(tensor, 0)
        return tensor

    def spread(self, model: nn.Module, parallel: Parallel) -> nn.Module:
        """Move the model here. Return what to call, so that gradients are averaged over the processes."""
        if self.processes == 1:
            return model.to(self.device)
        if parallel == "ddp":
            return nn.parallel.DistributedDataParallel(model.to(self.device), gradient_as_bucket_view=True)
        mesh = distributed.init_device_mesh(self.device.type, (self.processes,))  # type: ignore[attr-defined]
        blocks = [module for module in model.modules() if isinstance(module, Block)]
        for module in (*blocks, model):  # a block at a time, so that the whole never lies on one device
            fully_shard(module, mesh=mesh)
        return model


@contextmanager
def hardware(device: str, threads: int | None, mixed_precision: bool) -> Iterator[Hardware]:
    """Join torchrun's other processes, if any. The caller's thread count and random state are put back after."""
    chosen, processes = find_device(device), int(os.environ.get("WORLD_SIZE", "1"))
    if processes > 1 and chosen.type == "mps":
        chosen = torch.device("cpu")  # torch.distributed has no backend for MPS
    joining, threads_before = processes > 1 and not distributed.is_initialized(), torch.get_num_threads()
    dtype = torch.bfloat16 if mixed_precision and _has_bfloat16(chosen) else torch.float32
    if chosen.type == "cuda":
        torch.cuda.set_device(chosen)
    if joining:
        distributed.init_process_group("nccl" if chosen.type == "cuda" else "gloo")
    try:
        torch.set_num_threads(threads or threads_before)
        with torch.random.fork_rng([chosen] if chosen.type == "cuda" else []), torch.enable_grad():
            yield Hardware(chosen, dtype, distributed.get_rank() if processes > 1 else 0, processes)
    finally:
        torch.set_num_threads(threads_before)
        if joining:
            distributed.destroy_process_group()


def _has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def whole(tensor: Tensor) -> Tensor:
    """A tensor that FSDP may have cut into shards, put together. Every process must call it."""
    return cast(Any, tensor).full_tensor() if hasattr(tensor, "full_tensor") else tensor


def placed_like(tensor: Tensor, model: Tensor) -> Tensor:
    """The part of a whole tensor that matches this process's part of `model`."""
    tensor = tensor.to(model.device, model.dtype)
    if not hasattr(model, "full_tensor"):
        return tensor
    return distribute_tensor(tensor, cast(Any, model).device_mesh, cast(Any, model).placements, src_data_rank=None)
