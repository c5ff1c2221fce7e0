"""Reads Markdown pages: their code blocks, headings and links, and the output that they show.

docs/extending.md lists the marks that may follow a block's language.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from pathlib import Path

from tests.harness.compiler import ROOT

FENCE = re.compile(r"^( *)```([^`\n]*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
DECIMAL = r"\d+\.\d+"

# How far a decimal in output that is marked `roughly` may be from the one shown, as a share.
ROUGHLY = 0.1


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    marks: dict[str, str]
    text: str

    @property
    def status(self) -> int:
        return int(self.marks.get("status", 0))


@dataclass(frozen=True)
class Page:
    path: Path

    @property
    def name(self) -> str:
        return str(self.path.relative_to(ROOT))

    @property
    def text(self) -> str:
        return self.path.read_text(encoding="utf-8")

    @property
    def prose(self) -> str:
        return FENCE.sub("", self.text)

    def blocks(self) -> list[Block]:
        found = []
        for fence in FENCE.finditer(self.text):
            indent, heading, body = fence.groups()
            language, *words = heading.split() or [""]
            marks = {key: value for key, _, value in (word.partition("=") for word in words)}
            line = self.text.count("\n", 0, fence.start()) + 1
            text = re.sub(f"(?m)^{indent}", "", body)
            found.append(Block(f"{self.name}:{line}", language, marks, text))
        return found

    def stray_code(self) -> list[str]:
        """Lines that a reader sees as code, but that `blocks` does not find."""
        return re.findall(r"(?m)(?:(?<=\n\n)(?: {4}|\t)|^ *```|^ *~~~).*", self.prose)

    def anchors(self) -> set[str]:
        """Those that GitHub gives the headings."""
        found: set[str] = set()
        for heading in re.findall(r"(?m)^#+ (.*)", self.prose):
            plain = re.sub(r"\]\([^)]*\)|[^\w\- ]", "", heading).lower().replace(" ", "-")
            anchor, repeats = plain, 0
            while anchor in found:
                repeats += 1
                anchor = f"{plain}-{repeats}"
            found.add(anchor)
        return found

    def links(self) -> list[str]:
        """The targets of its links and pictures, without those on the web."""
        prose = re.sub(r"`[^`\n]*`", "", self.prose)
        targets = re.findall(r'(?:\]\(|(?:src|href)=")([^)"\s]+)', prose)
        return [target for target in targets if not re.match(r"[a-z]+:", target)]

    def broken_links(self) -> list[str]:
        broken = []
        for link in self.links():
            file, _, anchor = link.partition("#")
            target = self.path.parent / file if file else self.path
            if not target.exists() or (anchor and anchor not in Page(target).anchors()):
                broken.append(link)
        return broken


def pages(*patterns: str) -> list[Page]:
    return [Page(path) for pattern in patterns for path in sorted(ROOT.glob(pattern))]


def squeezed(text: str) -> str:
    return " ".join(text.split())


def shows(shown: str, printed: str, roughly: bool = False) -> bool:
    """Whether a page shows what was printed. `...` stands for any text, and spacing is free."""
    pattern, wanted = "", []
    for index, part in enumerate(re.split(rf"(\s*\.\.\.\s*|{DECIMAL})", squeezed(shown))):
        if index % 2 == 1 and part.strip() == "...":
            pattern += ".*?"
        elif index % 2 == 1:
            pattern += rf"(?<![\d.])({DECIMAL})(?!\d)"
            wanted.append(float(part))
        else:
            pattern += re.escape(part)
    match = re.fullmatch(pattern, squeezed(printed))
    return match is not None and all(
        math.isclose(float(found), value, rel_tol=ROUGHLY if roughly else 0)
        for found, value in zip(match.groups(), wanted, strict=True)
    )
