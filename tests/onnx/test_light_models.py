"""The package's nine whole networks compile and run. Their weights are all one value, so their
outputs show only that the shapes are right and that nothing is left unwritten."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.harness import compiler
from tests.onnx.cases import fed_inputs

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
NAMES = (
    "bvlc_alexnet densenet121 inception_v1 inception_v2 resnet50 shufflenet squeezenet vgg19 "
    "zfnet512"
)


@pytest.mark.parametrize("name", NAMES.split())
def test_compiles_and_runs(name, tmp_path):
    path = DATA / "light" / f"light_{name}.onnx"
    (port,) = fed_inputs(onnx.load(path).graph)
    shape = [dim.dim_value for dim in port.type.tensor_type.shape.dim]
    image = np.random.default_rng(0).random(shape, np.float32)
    executable = compiler.Executable.compile(path, tmp_path / name)
    (input_name,) = executable.signature(None).inputs
    (found,) = executable.call(None, **{input_name: image}).values()
    assert list(found.shape) == onnx.load_tensor(DATA / "light" / f"light_{name}_output_0.pb").dims
    assert np.isfinite(found).all()
