"""The speed benchmark's arithmetic and verdicts, on samples whose answers are known."""

import xml.etree.ElementTree as xml

import numpy as np
import pytest

from bench.speed import chart, report, standings
from bench.speed.building import Compilation
from bench.speed.contest import check_agreement
from tests.harness.compiler import CheckError


def standing(label, **seconds):
    results = {name: standings.Result("", 0, 1.0, 1.0, 1, times) for name, times in seconds.items()}
    return standings.Standing(label, 1, 10**9, Compilation(1, 1, 1, 1, 1), [2, 4, 8], results)


def test_best_meets_best_and_median_meets_median():
    row = standing("a", Snug=[1, 2, 9], steady=[3, 3, 3], erratic=[2, 8, 8])
    assert row.speed_up() == (2, 1.5)
    assert row.percent_of_peak() == (25, 25)


def test_a_loss_misses_its_target_and_is_drawn(capsys, tmp_path):
    rows = [standing("a < b", Snug=[1], peer=[8]), standing("c", Snug=[2], peer=[1])]
    standings.show(rows)
    printed = capsys.readouterr().out
    assert "at least 1.35: 2.00 / 2.00, met" in printed
    assert "under 1.0: 0.50 / 0.50, MISSED" in printed
    chart.draw(rows, tmp_path / "chart.svg")
    bars = xml.parse(tmp_path / "chart.svg").findall("{*}rect")
    assert [bar.get("fill") for bar in bars] == [chart.GAIN, chart.LOSS, chart.GAIN]
    assert bars[1].get("width") == bars[2].get("width")  # Half as fast, and twice as fast.


def test_a_target_needs_both_figures():
    assert report.verdict("fast", report.Pair(1.2, 1.0), low=1.1).endswith("MISSED")


@pytest.mark.parametrize("found", [[1, 2.001], [1, np.nan], [1]])
def test_wrong_outputs_are_refused(found):
    with pytest.raises(CheckError):
        check_agreement("it", [np.ones(2), np.array(found)], [np.ones(2), np.array([1, 2])])
