"""Just inside each stated limit works, and just outside is a clear error.

Those that take long to reach are tried by bench/limits.py.
"""

import pytest

from tests.harness.limits import CHEAP


@pytest.mark.parametrize("limit", CHEAP, ids=lambda limit: limit.name)
def test_a_limit_from_both_sides(limit, tmp_path):
    limit.check_inside(tmp_path)
    limit.check_outside(tmp_path)
