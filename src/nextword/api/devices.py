"""From a device's name to the backend that runs there. Only a device other than `cpu` imports torch."""

from importlib.util import find_spec

from nextword.api.extras import require
from nextword.backends import Backend, Precision
from nextword.checkpoint import Checkpoint
from nextword.errors import NextwordError
lazy from nextword.backends.cpu import loading
lazy from nextword.backends.torch import loading as torch_loading
lazy from nextword.nn.devices import find_device

TORCH_CPU = "torch-cpu"  # the GPU backend on torch's CPU device, to check it where there is no GPU


def choose_device(name: str) -> str:
    """The full name of a device that is present, such as `cuda:0`."""
    if name == "cpu" or (name == "auto" and find_spec("torch") is None):
        return "cpu"
    if name not in ("auto", "cuda", "mps", TORCH_CPU) and not (isinstance(name, str) and name.startswith("cuda:")):
        raise NextwordError(f"device must be cpu, cuda, cuda:N, mps or auto, not {name!r}.")
    require(f"The device {name}", "train", "torch")
    return name if name == TORCH_CPU else str(find_device(name))


def load_backend(checkpoint: Checkpoint, precision: Precision, threads: int | None, device: str) -> Backend:
    if device == "cpu":
        return loading.load_backend(checkpoint, precision, threads)
    found = find_device("cpu" if device == TORCH_CPU else device)
    return torch_loading.load_backend(checkpoint.weights(), precision, found)
