"""The tests of the Python package, which they take from the build tree."""

import pytest

from tests.harness.package import put_on_path

put_on_path()


@pytest.fixture(scope="session")
def write(tmp_path_factory):
    """Writes a source, or an ONNX model, into a new folder."""

    def write(model):
        is_source = isinstance(model, str)
        path = tmp_path_factory.mktemp("model") / ("model.snug" if is_source else "model.onnx")
        path.write_bytes(model.encode() if is_source else model.SerializeToString())
        return path

    return write
