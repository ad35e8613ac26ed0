from nextword.backends.cpu import isa, packing
from nextword.backends.cpu.backend import CpuBackend
from nextword.backends.cpu.calibration import calibrate
from nextword.checkpoint import open_checkpoint
from tests.tiny import save_tiny_model


def test_a_stricter_promise_widens_the_weights_as_far_as_fp32(tmp_path):
    save_tiny_model(tmp_path, "llama")
    weights, instructions = open_checkpoint(tmp_path).weights(), isa.chosen()

    def run(arrays):
        return CpuBackend(weights.spec, packing.network(weights.spec, arrays), weights.rows, instructions, 2)

    networks = [run(calibrate(weights, instructions, promise, run)).network for promise in (0.1, 1e-4, 1e-9)]
    loose, strict, impossible = (network.layers[0].up.bits for network in networks)
    assert loose < strict < impossible == 32
