import pytest

from tests.harness import compiler, emulator


@pytest.fixture(params=["cpu", "cuda"])
def target(request):
    """The options that compile for each target. CUDA is emulated."""
    if request.param == "cpu":
        yield ()
    else:
        with compiler.variables(emulator.environment()):
            yield emulator.OPTIONS
