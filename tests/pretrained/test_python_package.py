"""`snug.from_torch`, and PyTorch's tensors as inputs. It downloads nothing."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from tests.harness.package import put_on_path

put_on_path()
import snug  # noqa: E402


class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(10, 8)
        self.head = nn.Linear(8, 3)

    def forward(self, ids, scale):
        scores = self.head(self.embed(ids)) * scale
        return scores, scores.argmax(-1)


def test_a_module_is_compiled_as_it_evaluates():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.ReLU())
    x = torch.randn(2, 3, 8, 8)
    module(x)
    model = snug.from_torch(module, x)
    assert all(part.training for part in module.modules())
    assert_close(torch.from_dlpack(model(x)), module.eval()(x))
    turned = x.transpose(2, 3).requires_grad_()
    assert_close(torch.from_dlpack(model.forward(input=turned)), module(turned))


@pytest.mark.parametrize("by_name", [False, True])
def test_sizes_can_vary_and_weights_can_be_set(by_name):
    torch.manual_seed(0)
    module = Scorer()
    example = {"ids": torch.randint(10, (2, 5)), "scale": torch.tensor(2.0)}
    model = snug.from_torch(
        module,
        example if by_name else tuple(example.values()),
        dynamic_axes={"ids": {0: "batch", -1: "length"}},
        max_dims={"batch": 4, "length": 9},
        output_names=["scores", "best"],
    )
    model.weights["head.bias"] = module.head.bias.data.normal_()
    for shape in (1, 1), (4, 9):
        ids = torch.randint(10, shape)
        found = model(ids, scale=3)
        assert_close(
            (torch.from_dlpack(found.scores), torch.from_dlpack(found.best)), module(ids, 3)
        )


def test_weights_keep_their_names_and_stay_apart():
    """The exporter would join the equal norms, drop the zero biases and rename the matrices."""
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    module, x = nn.Sequential(layer, nn.Linear(8, 2)).eval(), torch.randn(2, 5, 8)
    model = snug.from_torch(module, x)
    assert set(model.weights) == set(module.state_dict())
    for parameter in module.parameters():
        parameter.data.normal_(std=0.3)
    model.weights.update(module.state_dict())
    assert_close(torch.from_dlpack(model(x)), module(x))


def test_a_state_dict_serves_as_weights(tmp_path):
    source = tmp_path / "linear.snug"
    source.write_text(
        'weight p = {weight: f32[3, 2], bias: f32[3]} from ""\n'
        "entry f(x: f32[2]) -> (y) { return p.weight @ x + p.bias }"
    )
    module, x = nn.Linear(2, 3).bfloat16(), torch.randn(2).bfloat16()
    model = snug.compile(source, weights=module.state_dict())
    assert_close(torch.from_dlpack(model(x)), module.float()(x.float()))


class Accumulator(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(1))

    def forward(self, x):
        self.total += x
        return self.total


class Recurrent(nn.Module):
    """Changes tensors in each way: in place, by assignment, in part, and as a plain attribute."""

    def __init__(self):
        super().__init__()
        self.parts = nn.ModuleList([Accumulator()])
        self.register_buffer("calls", torch.tensor(0), persistent=False)
        self.register_buffer("previous", torch.zeros(1))
        self.register_buffer("window", torch.zeros(3))
        self.register_buffer("unread", torch.zeros(1))
        self.scale = nn.Parameter(torch.tensor(2.0))
        self.hidden = torch.ones(1)

    def forward(self, x):
        old = self.previous.clone()
        self.previous.copy_(x)
        self.unread.copy_(x * 2)
        self.calls = self.calls + 1
        self.window[1:] = self.window[:-1].clone()
        self.window[0] = x[0]
        self.hidden = self.hidden * 0.5 + x
        return old, self.parts[0](x) * self.scale / self.calls + self.hidden, self.window.clone()


def test_a_changed_buffer_is_state():
    module = Accumulator()
    model = snug.from_torch(module, torch.ones(1))
    assert [model(torch.ones(1)).item() for _ in range(3)] == [1, 2, 3]
    assert (model.weights["total"].item(), module.total.item()) == (3, 0)
    model.reset()
    assert model(torch.ones(1)) == 1


@pytest.mark.filterwarnings("ignore:The tensor attribute")
def test_every_way_of_changing_a_tensor_is_followed():
    module = Recurrent()
    model = snug.from_torch(module, torch.ones(1), output_names=["old", "mean", "last_three"])
    for x in torch.arange(1.0, 5)[:, None]:
        assert_close(tuple(map(torch.from_dlpack, model(x))), module(x))


class Remembering(nn.Module):
    """Its `forward` passes the input through a step, which is given the module."""

    shared = 0

    def __init__(self, step):
        super().__init__()
        self.step = step
        self.calls, self.mode, self.hidden, self.history = 0, "first", None, []
        self.pair = (torch.zeros(1), torch.zeros(1))
        self.cache = SimpleNamespace(position=0)
        self.counts = np.zeros(1)

    def forward(self, x):
        return self.step(self, x)


def count(self, x):
    self.calls += 1
    return x if self.calls < 100 else -x


def switch(self, x):
    mode, self.mode = self.mode, "later"
    return x if mode == "first" else -x


def start_from_none(self, x):
    self.hidden = x if self.hidden is None else self.hidden + x
    return self.hidden


def start_from_nothing(self, x):
    self.total = getattr(self, "total", 0) + x
    return self.total


def append(self, x):
    self.history.append(x)
    return sum(self.history)


def carry_a_pair(self, x):
    self.pair = (self.pair[1], self.pair[0] + x)
    return self.pair[1]


def advance(self, x):
    self.cache.position += 1
    return x * self.cache.position


def count_in_numpy(self, x):
    self.counts += 1
    return x * float(self.counts[0])


def count_in_the_class(self, x):
    Remembering.shared += 1
    return x * self.shared


@pytest.mark.filterwarnings("ignore:The tensor attribute")
@pytest.mark.parametrize(
    ("step", "name"),
    [
        (count, "0.calls"),
        (switch, "0.mode"),
        (start_from_none, "0.hidden"),
        (start_from_nothing, "0.total"),
        (append, "0.history"),
        (carry_a_pair, "0.pair"),
        (advance, "0.cache"),
        (count_in_numpy, "0.counts"),
        (count_in_the_class, "Remembering.shared"),
    ],
)
def test_a_change_that_cannot_be_state_is_refused(step, name):
    with pytest.raises(snug.CompileError, match=f"forward changes '{name}'"):
        snug.from_torch(nn.Sequential(Remembering(step)), torch.ones(1))


@pytest.mark.filterwarnings("ignore:The tensor attribute")
def test_what_is_assigned_before_it_is_read_carries_nothing():
    def remember(self, x):
        self.calls, self.hidden, self.last = len(x), x * 2, self.pair
        return self.hidden + self.calls + self.last[0] + self.pair[1] + self.cache.position + 1

    model = snug.from_torch(nn.Sequential(Remembering(remember)), torch.ones(1))
    assert [model(torch.ones(1)).item() for _ in range(2)] == [4, 4]


@pytest.mark.filterwarnings("ignore:The tensor attribute")
def test_a_recurrent_layer_changes_nothing():
    module, x = nn.LSTM(2, 3), torch.randn(4, 2)
    assert_close(torch.from_dlpack(snug.from_torch(module, x)(x)[0]), module(x)[0])


def test_single_numbers_and_integers_are_replaced_like_any_weight():
    class Head(nn.Module):
        def __init__(self, number):
            super().__init__()
            self.linear = nn.Linear(4, 1)
            self.scale = nn.Parameter(torch.tensor(1.0 + number))
            self.register_buffer("order", torch.arange(4).roll(number))

        def forward(self, x):
            return self.linear(x[:, self.order + 0]) * self.scale

    other, x = Head(1), torch.randn(2, 4)
    model = snug.from_torch(Head(0), x, weights=other.state_dict())
    assert_close(torch.from_dlpack(model(x)), other(x))
    assert set(model.weights) == {"linear.weight", "linear.bias", "scale"}


@pytest.mark.parametrize("name", ["0.weight", "1.weight"])
def test_tied_weights_are_replaced_under_either_name(name):
    module, ids = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 5, bias=False)), torch.arange(3)
    module[1].weight = module[0].weight
    table = torch.randn(5, 4)
    model = snug.from_torch(module, ids, weights={name: table})
    assert_close(torch.from_dlpack(model(ids)), table[ids] @ table.T)
