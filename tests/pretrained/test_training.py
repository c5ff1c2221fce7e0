"""From the same weights and batches, training goes as it does in PyTorch."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.harness import emulator
from tests.harness.compiler import Executable, variables
from tests.pretrained import learners

MODEL = Path(__file__).with_name("learners.snug")
TYPES = {"f32": torch.float32, "f64": torch.float64}
WIDTHS = {"cpu": 32, "cuda": 8}


class Pair:
    """One network in both, whose steps are taken together."""

    def __init__(self, name, element, target, folder):
        torch.manual_seed(0)
        self.name, self.width, self.dtype = name, WIDTHS[target], TYPES[element]
        self.network = self.new_network()
        self.adam = torch.optim.Adam(self.network.parameters(), lr=0.01)
        self.saved = folder / "saved.safetensors"
        weights = folder / "weights.safetensors"
        save_file({key: value.data for key, value in self.network.named_parameters()}, weights)
        options = [f"-DNETWORK={name}", f"-DF={element}", f"-DWIDTH={self.width}"]
        options += ["--weights", weights, "--target", target]
        self.executable = Executable.compile(MODEL, folder / "model", *options)

    def new_network(self):
        return learners.NETWORKS[self.name](self.width).to(self.dtype)

    def step(self):
        """How far the two losses are apart."""
        batch = learners.batch(self.network, self.width, self.dtype)
        self.adam.zero_grad()
        wanted = learners.loss_of(self.network, batch)
        wanted.backward()
        self.adam.step()
        files = ["--save", self.saved, *(["--load", self.saved] if self.saved.exists() else [])]
        found = self.executable.call(None, *files, **{key: batch[key].numpy() for key in batch})
        return abs(found["loss"].item() - wanted.item())

    def weights(self):
        """They are saved under the names that they were loaded by."""
        saved = load_file(self.saved)
        return {name: saved[name] for name, _ in self.network.named_parameters()}

    def tree(self, root):
        named = (name.partition(".") + (value,) for name, value in load_file(self.saved).items())
        return {rest: value for first, _, rest, value in named if first == root}


def largest_error(found, wanted):
    """Each tensor's is a share of its largest value."""
    assert found.keys() == wanted.keys()
    return torch.stack(
        [(found[key] - value).abs().max() / value.abs().max() for key, value in wanted.items()]
    ).max()


@pytest.fixture(params=WIDTHS)
def target(request):
    with variables(emulator.environment() if request.param == "cuda" else {}):
        yield request.param


@pytest.mark.parametrize("name", learners.NETWORKS)
def test_twenty_steps_in_f64_and_their_weights_load(name, target, tmp_path):
    pair = Pair(name, "f64", target, tmp_path)
    losses = torch.tensor([pair.step() for _ in range(20)]).max()
    loaded = pair.new_network()
    loaded.load_state_dict(pair.weights() | pair.tree("statistics"))
    weights = largest_error(loaded.state_dict(), pair.network.state_dict())
    print(f"{name} on {target}, f64: losses {losses:.1e}, trained weights {weights:.1e}")
    assert losses <= 1e-6
    assert weights <= 1e-6


@pytest.mark.parametrize("name", learners.NETWORKS)
def test_the_first_step_in_f32(name, target, tmp_path):
    pair = Pair(name, "f32", target, tmp_path)
    loss = pair.step()
    wanted = {key: value.grad for key, value in pair.network.named_parameters()}
    gradients = largest_error(pair.tree("gradients"), wanted)
    print(f"{name} on {target}, f32: loss {loss:.1e}, gradients {gradients:.1e}")
    assert loss <= 1e-4
    assert gradients <= 1e-4
