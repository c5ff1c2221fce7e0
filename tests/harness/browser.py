"""Drives headless Chromium through its DevTools protocol, over a pair of pipes.

The browser resolves no host name, so a page can use nothing but its own file.
"""

from __future__ import annotations

import json
import os
import select
import subprocess
from pathlib import Path
from typing import Any

TIMEOUT_SECONDS = 120

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # It cannot have one as root, or in most containers.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-extensions",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--hide-scrollbars",
]

# Resolves once nothing is being worked on and the result has been drawn.
SETTLED = """(async () => {
  do {
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  } while (document.querySelector("[aria-busy=true]"));
})()"""


class BrowserError(Exception):
    """The browser did not answer, or the page's code failed."""


class Browser:
    """One tab. `requests` has the address of everything that the open page has asked for."""

    def __init__(self, folder: Path) -> None:
        # Chromium reads descriptor 3 and writes descriptor 4.
        script = 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
        self.process = subprocess.Popen(
            ["sh", "-c", script, "sh", *FLAGS, f"--user-data-dir={folder}", "about:blank"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env={**os.environ, "HOME": str(folder)},
        )
        self.unread = b""
        self.calls = 0
        self.session: dict[str, str] = {}
        self.requests: list[str] = []
        self.has_loaded = False
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")
        self.resize(1280, 800)

    def close(self) -> None:
        """The browser ends when its pipe does."""
        try:
            self.process.communicate(timeout=TIMEOUT_SECONDS)
        finally:
            self.process.kill()

    def receive(self) -> dict[str, Any]:
        pipe = self.process.stdout
        assert pipe is not None
        while b"\0" not in self.unread:
            is_ready = select.select([pipe], [], [], TIMEOUT_SECONDS)[0]
            if not is_ready or not (more := pipe.read(1 << 20)):
                raise BrowserError("chromium is not installed, has ended, or does not answer")
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message: dict[str, Any] = json.loads(text)
        event, details = message.get("method"), message.get("params", {})
        if event == "Page.loadEventFired":
            self.has_loaded = True
        elif event == "Network.requestWillBeSent":
            self.requests.append(details["request"]["url"])
        elif event == "Runtime.exceptionThrown" or (
            event == "Log.entryAdded" and details["entry"]["level"] == "error"
        ):
            raise BrowserError(json.dumps(details, indent=1))
        return message

    def call(self, method: str, **parameters: Any) -> Any:
        assert self.process.stdin is not None
        self.calls += 1
        request = {"id": self.calls, "method": method, "params": parameters, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self.receive()).get("id") != self.calls:
            pass
        if "error" in message or "exceptionDetails" in message["result"]:
            raise BrowserError(json.dumps(message, indent=1))
        return message["result"]

    def evaluate(self, expression: str) -> Any:
        answer = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        return answer["result"].get("value")

    def open(self, path: Path) -> None:
        self.requests, self.has_loaded = [], False
        self.call("Page.navigate", url=path.resolve().as_uri())
        while not self.has_loaded:
            self.receive()
        self.evaluate(SETTLED)

    def resize(self, width: int, height: int) -> None:
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )

    def prefer(self, scheme: str) -> None:
        """The scheme is "light" or "dark"."""
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.call("Emulation.setEmulatedMedia", features=[feature])

    def each(self, selector: str, expression: str = "element.textContent") -> list[Any]:
        """The value of the expression for each `element` that the selector finds."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return list(self.evaluate(f"{found}.map((element) => {expression})"))

    def text(self, selector: str) -> str:
        """What the first such element shows."""
        return str(self.each(selector, "element.innerText ?? element.textContent")[0])

    def box(self, selector: str) -> dict[str, float]:
        return dict(self.each(selector, "element.getBoundingClientRect().toJSON()")[0])

    def drag(self, start: tuple[float, float], end: tuple[float, float], clicks: int = 1) -> None:
        for kind, (x, y) in ("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end):
            self.call(
                "Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=clicks
            )
        self.evaluate(SETTLED)

    def click(self, selector: str, clicks: int = 1) -> None:
        """With the mouse, in the middle of the first such element."""
        found = f"document.querySelector({json.dumps(selector)})"
        self.evaluate(f"{found}.scrollIntoView({{block: 'nearest'}})")
        box = self.box(selector)
        middle = (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        self.drag(middle, middle, clicks)

    def type(self, selector: str, text: str) -> None:
        self.click(selector)
        self.call("Input.insertText", text=text)
        self.evaluate(SETTLED)
