"""Times the pages that `snug plan --html` wrote, in headless Chromium.

    python3 -m bench.plan_page plan.html ...

A time runs until the result has been drawn, and is the median of three visits. Beside it is the
processor time of the page's main thread, which other work on the machine hardly changes.
"""

from __future__ import annotations

import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from tests.harness.browser import Browser

VISITS = 3
CLICKS = {
    "click a buffer": "#chart .buffer",
    "open the kernels": "[data-tab=kernels]",
    "click a kernel": ".kernel-row:last-child",
    "open the passes": "[data-tab=passes]",
    "differences of plan": "[data-pass=plan]",
}


def clocks(browser: Browser) -> tuple[float, float]:
    metrics = browser.call("Performance.getMetrics")["metrics"]
    return time.perf_counter(), next(m["value"] for m in metrics if m["name"] == "ThreadTime")


def measure(browser: Browser, page: Path) -> None:
    times = defaultdict(list)
    for _ in range(VISITS):
        for label, selector in {"load": None, **CLICKS}.items():
            start = clocks(browser)
            if selector:
                browser.click(selector)
            else:
                browser.open(page)
            times[label].append([b - a for a, b in zip(start, clocks(browser), strict=True)])
    print(f"{page}: {page.stat().st_size / 2**20:.1f} MiB")
    for label, samples in times.items():
        wall, thread = (1000 * statistics.median(clock) for clock in zip(*samples, strict=True))
        print(f"  {label:22}{wall:7.0f} ms{thread:7.0f} ms of the main thread")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        browser = Browser(Path(folder))
        try:
            browser.call("Performance.enable")
            for page in sys.argv[1:]:
                measure(browser, Path(page))
        finally:
            browser.close()


if __name__ == "__main__":
    main()
