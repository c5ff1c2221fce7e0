"""Times each command and interface at a usual size and at ten times that, beside a user's own way.

python3 -m bench.interfaces [PATTERN ...] [--wall]

It needs PyTorch, safetensors, gguf and the target `snug_python`. The models compute next to
nothing, and all run on one thread, so what is timed is the handling of data. Times are the CPU's,
the kernel's share included, unless `--wall` is given. Files are in the page cache. A command pays
for its start, whereas its peers run in this process. Those that write a file sync it, as Snug does.
"""

from __future__ import annotations

import argparse
import collections
import functools
import os
import re
import resource
import subprocess
import tempfile
import time
import wave
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors.numpy
import safetensors.torch
import torch

from bench import measure, random_gguf
from bench.speed import report
from tests.harness.compiler import compiler_path
from tests.harness.package import put_on_path
from tests.harness.values import Array

Action = Callable[[], object]
ROUNDS = 3
ROWS, COLUMNS = 2048, 1024  # Of the usual tensor, which has 8 MiB.
BATCH = 64

TENSORS = """
entry read(x: f32[{rows}, 1024]) -> (y) {{ return x[0, 0] }}
entry read_ids(x: i32[{rows}, 1024]) -> (y) {{ return x[0, 0] }}
entry write(x: f32[]) -> (y) {{ return zeros([{rows}, 1024]) + x }}
"""
STATE = """
state parts = [zeros([{rows}, 1024]) + i for i in range({count})]
entry train(x: f32[1]) -> (loss) {{
  parts = [part + x for part in parts]
  return x[0]
}}
"""
BATCHES = """
dim B <= 64
dim T <= 64
state total = zeros([])
fn counted(x) {
  total = total + cast(x[0, 0], f32)
  return total
}
entry rows(x: f32[B, 16]) -> (y) { return x[:, :4] }
entry images(x: f32[B, 784]) -> (y) { return x[:, :4] }
entry texts(x: i32[B, T], x_len: i32[B]) -> (y) { return x + x_len[:, none] }
entry train_rows(x: f32[B, 16], y: i64[B]) -> (loss) { return counted(x) }
entry train_images(x: f32[B, 784], y: i64[B]) -> (loss) { return counted(x) }
entry train_texts(x: i32[B, T]) -> (loss) { return counted(x) }
"""


@dataclass
class Trial:
    name: str
    snug: Action
    peers: Mapping[str, Action] = field(default_factory=dict)


@dataclass
class Bench:
    """The files and models of one size."""

    folder: Path
    scale: int
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def command(self, *words: object) -> Action:
        return lambda: subprocess.run(
            [str(word) for word in words], cwd=self.folder, check=True, capture_output=True
        )

    def source(self, name: str, text: str) -> Path:
        (self.folder / f"{name}.snug").write_text(text)
        return self.folder / f"{name}.snug"

    def executable(self, name: str, text: str) -> Callable[..., Action]:
        options = "--max-threads", 1, "-o", name
        self.command(compiler_path(), "compile", self.source(name, text), *options)()
        return functools.partial(self.command, self.folder / name)

    def model(self, name: str, text: str, **options: Any) -> Any:
        import snug

        return snug.compile(self.source(name, text), threads=1, **options)

    def saving(self, save: Callable[[Path], object], name: str) -> Action:
        def action() -> None:
            save(self.folder / name)
            with (self.folder / name).open("rb") as file:
                os.fsync(file.fileno())

        return action

    def tensor(self) -> Array:
        return self.random.integers(0, 16, (ROWS * self.scale, COLUMNS), np.uint8).astype("f4")


def write_gguf(path: Path, rows: int, random: np.random.Generator) -> None:
    writer = gguf.GGUFWriter(path, "plain")
    blocks = random_gguf.random_blocks(rows * COLUMNS // 256, random).reshape(rows, -1)
    writer.add_tensor("x", blocks, raw_dtype=random_gguf.KIND)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def read_gguf(path: Path) -> Array:
    (tensor,) = gguf.GGUFReader(path).tensors
    return np.asarray(gguf.dequantize(tensor.data, tensor.tensor_type))


def tensor_files(bench: Bench) -> Iterator[Trial]:
    model, x = bench.executable("tensors", TENSORS.format(rows=ROWS * bench.scale)), bench.tensor()

    def reading(name: str, file: str, peer: str, load: Callable[[Path], Any], kind: str) -> Trial:
        entry = "read_ids" if kind == "i4" else "read"
        path = bench.folder / file
        peers = {peer: lambda: np.ascontiguousarray(load(path), kind)}
        return Trial(f"read {name}", model("run", "--entry", entry, f"x={file}"), peers)

    for name, stored, kind in [
        (".npy", "f4", "f4"),
        (".npy, f64 as f32", "f8", "f4"),
        (".npy, f16 as f32", "f2", "f4"),
        (".npy, u8 as f32", "u1", "f4"),
        (".npy, i64 as i32", "i8", "i4"),
        (".npy, big-endian", ">f4", "f4"),
        (".npy, Fortran order", "f4", "f4"),
    ]:
        np.save(bench.folder / "x.npy", x.astype(stored, "F" if "Fortran" in name else "C"))
        yield reading(name, "x.npy", "np.load", np.load, kind)
    np.savez(bench.folder / "x.npz", x=x)
    yield reading(".npz", "x.npz", "np.load", lambda path: np.load(path)["x"], "f4")
    np.savez_compressed(bench.folder / "x.npz", x=np.tile(x[:4], (len(x) // 4, 1)))
    yield reading(".npz, deflated", "x.npz", "np.load", lambda path: np.load(path)["x"], "f4")
    load, save = safetensors.numpy.load_file, safetensors.numpy.save_file
    save({"x": x}, bench.folder / "x.safetensors")
    yield reading(".safetensors", "x.safetensors", "safetensors", lambda p: load(p)["x"], "f4")
    write_gguf(bench.folder / "x.gguf", len(x), bench.random)
    yield reading(".gguf, Q4_K as f32", "x.gguf", "gguf", read_gguf, "f4")
    savers: list[tuple[str, str, Callable[[Path], object]]] = [
        (".npy", "np.save", lambda path: np.save(path, np.ones_like(x))),
        (".npz", "np.savez", lambda path: np.savez(path, y=np.ones_like(x))),
        (".safetensors", "safetensors", lambda path: save({"y": np.ones_like(x)}, path)),
    ]
    for ending, peer, saver in savers:
        snug = model("run", "--entry", "write", "x=1", "-o", f"y{ending}")
        yield Trial(f"write {ending}", snug, {peer: bench.saving(saver, f"y{ending}")})


def padded_batches(path: Path, order: Callable[[Array], Array]) -> Iterator[tuple[Array, Array]]:
    data = safetensors.numpy.load_file(path)
    offsets = data["x.offsets"]
    lengths = np.diff(offsets)
    places = order(lengths)
    for start in range(0, len(places), BATCH):
        chosen = places[start : start + BATCH]
        positions = np.arange(lengths[chosen].max())
        mask = positions < lengths[chosen, None]
        yield data["x"].take(offsets[chosen, None] + positions, mode="clip") * mask, mask


def dense_batches(bench: Bench, model: Callable[..., Action], name: str) -> Iterator[Trial]:
    count, width, kind = {"rows": (100_000, 16, "f4"), "images": (10_000, 784, "u1")}[name]
    count, path = count * bench.scale, bench.folder / f"{name}.npz"
    np.savez(path, x=np.ones((count, width), kind), y=np.arange(count))

    def predict(output: Path) -> None:
        x = np.load(path)["x"]
        parts = [x[at : at + BATCH].astype("f4")[:, :4].copy() for at in range(0, count, BATCH)]
        np.save(output, np.concatenate(parts))

    def epoch() -> None:
        x, y = np.load(path).values()
        for chosen in np.split(bench.random.permutation(count), range(BATCH, count, BATCH)):
            x[chosen].astype("f4", copy=False), y[chosen]

    snug = model("run", "--entry", name, "--data", path, "-o", "y.npy")
    yield Trial(f"run --data, {name}", snug, {"NumPy": bench.saving(predict, "y.npy")})
    snug = model("train", "--data", f"train_{name}={path}", "--epochs", 1)
    yield Trial(f"train, shuffled {name}", snug, {"NumPy": epoch})


def batches(bench: Bench) -> Iterator[Trial]:
    model = bench.executable("batches", BATCHES)
    yield from dense_batches(bench, model, "rows")
    yield from dense_batches(bench, model, "images")
    offsets = np.cumsum([0, *bench.random.integers(4, 64, 30_000 * bench.scale)])
    path = bench.folder / "texts.safetensors"
    safetensors.numpy.save_file({"x": np.ones(offsets[-1], "i4"), "x.offsets": offsets}, path)

    def predict(output: Path) -> None:
        parts = padded_batches(path, lambda lengths: np.arange(len(lengths)))
        np.savez(output, y=np.concatenate([x[mask] for x, mask in parts]), offsets=offsets)

    def epoch(order: Callable[[Array], Array]) -> dict[str, Action]:
        return {"NumPy": lambda: collections.deque(padded_batches(path, order), 0)}

    run = "run", "--entry", "texts", "--data", path, "-o", "y.npz"
    train = "train", "--data", f"train_texts={path}", "--epochs", 1
    peers = {"NumPy": bench.saving(predict, "y.npz")}
    yield Trial("run --data, ragged", model(*run), peers)
    yield Trial("run --data, buckets", model(*run, "--bucket", 8), peers)
    shuffled = epoch(lambda lengths: bench.random.permutation(len(lengths)))
    yield Trial("train, shuffled ragged", model(*train), shuffled)
    bucketed = epoch(lambda lengths: np.argsort(lengths + bench.random.random(len(lengths))))
    yield Trial("train, buckets", model(*train, "--bucket", 8), bucketed)


def encode_text(text: Path, split: Callable[[str], Any], output: Path) -> None:
    rows = [split(line) for line in text.read_text().splitlines()]
    counts = collections.Counter(token for row in rows for token in row)
    ids = {token: place for place, (token, _) in enumerate(counts.most_common())}
    values = np.array([ids[token] for row in rows for token in row], np.int32)
    np.savez(output, text=values, offsets=np.cumsum([0, *map(len, rows)]))


def datasets(bench: Bench) -> Iterator[Trial]:
    ranks = bench.random.zipf(1.2, (10_000 * bench.scale, 16)) % 1_000_000
    text = bench.folder / "text.txt"
    text.write_text("".join(" ".join(f"w{rank}" for rank in row) + "\n" for row in ranks.tolist()))
    dataset = functools.partial(bench.command, compiler_path(), "dataset")
    kinds: list[tuple[str, Callable[[str], Any], list[object]]] = [
        ("characters", str, []),
        ("windows", str, ["--window", 33]),
        ("words", str.split, ["--by", "words"]),
    ]
    for name, split, options in kinds:
        peer = bench.saving(functools.partial(encode_text, text, split), "peer.npz")
        yield Trial(f"dataset, {name}", dataset(text, *options, "-o", "ids.npz"), {"Python": peer})

    def decode(output: Path) -> None:
        values, offsets = (array.tolist() for array in np.load(bench.folder / "peer.npz").values())
        rows = (values[start:end] for start, end in zip(offsets, offsets[1:], strict=False))
        output.write_text("".join(" ".join([words[i] for i in row]) + "\n" for row in rows))

    words = list(set(text.read_text().split()))
    dataset(text, "--by", "words", "-o", "ids.npz")()
    encode_text(text, str.split, bench.folder / "peer.npz")
    snug = dataset("ids.npz", "--decode", "--vocabulary", "ids.vocabulary.json", "-o", "out.txt")
    yield Trial("dataset, --decode", snug, {"Python": bench.saving(decode, "peer.txt")})

    with wave.open(str(bench.folder / "clip.wav"), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(bench.random.bytes(2 * 32000))
    (bench.folder / "clips.list").write_text("clip.wav\n" * 60 * bench.scale)

    def join_sounds(output: Path) -> None:
        clips = []
        for name in (bench.folder / "clips.list").read_text().split():
            with wave.open(str(bench.folder / name)) as clip:
                clips.append(np.frombuffer(clip.readframes(32000), "i2") / np.float32(32768))
        np.savez(output, audio=np.concatenate(clips), offsets=np.cumsum([0, *map(len, clips)]))

    snug = dataset("--audio", "clips.list", "-o", "sound.npz")
    yield Trial("dataset, sound", snug, {"NumPy": bench.saving(join_sounds, "peer.npz")})


def saved_state(bench: Bench, name: str, rows: int, count: int) -> Iterator[Trial]:
    model = bench.model("state", STATE.format(rows=rows, count=count))
    tensors = {f"parts.{i}": torch.ones(rows, COLUMNS) for i in range(count)}
    savers = {
        "torch.save": bench.saving(lambda path: torch.save(tensors, path), "peer.pt"),
        "safetensors": bench.saving(lambda p: safetensors.torch.save_file(tensors, p), "peer.st"),
    }

    def restore(saved: Mapping[str, torch.Tensor]) -> None:
        for key, tensor in tensors.items():
            tensor.copy_(saved[key])

    loaders: dict[str, Action] = {
        "torch.load": lambda: restore(torch.load(bench.folder / "peer.pt")),
        "safetensors": lambda: restore(safetensors.torch.load_file(bench.folder / "peer.st")),
    }
    path = bench.folder / "state.safetensors"
    for save in (*savers.values(), lambda: model.save(path)):
        save()
    yield Trial(f"model.save, {name}", lambda: model.save(path), savers)
    yield Trial(f"model.load, {name}", lambda: model.load(path), loaders)
    peers: dict[str, Action] = {"PyTorch": lambda: {k: t.clone() for k, t in tensors.items()}}
    yield Trial(f"reading state, {name}", lambda: dict(model.state), peers)
    values = {key: tensor.clone() for key, tensor in tensors.items()}
    peers = {"PyTorch": lambda: restore(values)}
    yield Trial(f"setting state, {name}", lambda: model.state.update(values), peers)
    if name == "large":
        program = bench.executable("state", STATE.format(rows=rows, count=count))
        np.savez(bench.folder / "steps.npz", x=np.ones(1, "f4"))
        steps = iter(range(1, 1000))
        train = "train", "--data", "steps.npz", "--checkpoint", "run", "--keep", 1, "--steps"
        program(*train, next(steps))()

        def resume() -> None:
            state = torch.load(bench.folder / "peer.pt")
            bench.saving(lambda p: torch.save({k: t.add_(1) for k, t in state.items()}, p), "pt")()

        yield Trial(
            "train, resume and save", lambda: program(*train, next(steps))(), {"PyTorch": resume}
        )


def state(bench: Bench) -> Iterator[Trial]:
    yield from saved_state(bench, "large", ROWS * bench.scale // 4, 4)
    yield from saved_state(bench, "many tensors", 1, 50 * bench.scale)


def python_inputs(bench: Bench) -> Iterator[Trial]:
    rows, x = ROWS * bench.scale, bench.tensor()
    model = bench.model("call", f"entry f(x: f32[{rows}, 1024]) -> (y) {{ return x + 1 }}")
    given = {
        "contiguous": x,
        "strided": np.repeat(x, 2, axis=1)[:, ::2],
        "transposed": np.asfortranarray(x),
        "f64": x.astype("f8"),
        "PyTorch": torch.from_numpy(x),
    }
    for name, value in given.items():
        tensor = torch.as_tensor(value)
        peers: dict[str, Action] = {
            "NumPy": functools.partial(np.add, np.asarray(value), 1, dtype="f4", order="C"),
            "PyTorch": lambda tensor=tensor: tensor.float().contiguous() + 1,  # type: ignore[misc]
        }
        yield Trial(f"call, {name}", functools.partial(model, value), peers)


def weights(bench: Bench) -> Iterator[Trial]:
    x = bench.tensor()
    declaration = f"weight x: f32[{len(x)}, 1024]\n"
    text = declaration + "entry f(i: i64[]) -> (y) { return x[i] }"
    model = bench.model("weights", text, weights={"x": x})
    first = iter(np.random.default_rng().random(1000))

    def fresh() -> dict[str, Array]:
        """Values for which the cache has no library."""
        x[0, 0] = next(first)
        return {"x": x}

    model.weights.update(fresh())
    yield Trial("weights=, cached", lambda: bench.model("weights", text, weights={"x": x}))
    yield Trial("weights=, new", lambda: bench.model("weights", text, weights=fresh()))
    yield Trial("setting a constant weight", lambda: model.weights.update(fresh()))
    write_gguf(bench.folder / "x.gguf", 8 * len(x), bench.random)
    declaration = f"weight x: f32[{8 * len(x)}, 1024]\nstate s = zeros([1024])\n"
    entries = {
        "GGUF weights": "entry f(i: i64[]) -> (y) { return x[i] }",
        "GGUF weights, fingerprinted": "entry f(i: i64[]) { s = s + x[i] }",
    }
    for name, entry in entries.items():
        source = bench.source(f"gguf{len(name)}", declaration + entry)
        words = "compile", source, "--weights", "x.gguf", "--external-weights", "-o", source.stem
        compiling = bench.command(compiler_path(), *words)
        compiling()  # So that the cache has the code.
        yield Trial(name, compiling)


def trainer(bench: Bench) -> Iterator[Trial]:
    import snug

    module = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(2 * bench.scale)))
    optimizer, loss = torch.optim.SGD(module.parameters(), 1e-3), torch.nn.MSELoss()
    batch = torch.ones(2, 4), torch.ones(2, 4)
    compiled = snug.Trainer(module, batch, optimizer, loss, entries="train", threads=1)

    def steps() -> None:
        for _ in range(100):
            optimizer.zero_grad()
            loss(module(batch[0]), batch[1]).backward()
            optimizer.step()

    yield Trial(
        "Trainer, 100 tiny steps",
        lambda: [compiled.step(*batch) for _ in range(100)],
        {"PyTorch": steps},
    )


FAMILIES = [tensor_files, batches, datasets, state, python_inputs, weights, trainer]


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def best_times(trial: Trial, clock: Callable[[], float]) -> dict[str, float]:
    """A contender that is slow is timed only once."""
    times: dict[str, float] = {}
    for _ in range(ROUNDS):
        for name, action in {"Snug": trial.snug, **trial.peers}.items():
            if times.get(name, 0) < 1:
                start = clock()
                action()
                times[name] = min(clock() - start, times.get(name, np.inf))
    return times


def row_of(name: str, usual: Mapping[str, float], large: Mapping[str, float]) -> list[str]:
    own = [f"{usual['Snug'] * 1e3:.1f}", f"{large['Snug'] * 1e3:.1f}"]
    own.append(f"{large['Snug'] / usual['Snug']:.1f}")
    peers = [peer for peer in large if peer != "Snug"]
    if not peers:
        return [name, *own, "", "", ""]
    ratios = [min(times[peer] for peer in peers) / times["Snug"] for times in (usual, large)]
    return [name, *own, min(peers, key=large.__getitem__), *(f"{ratio:.2f}" for ratio in ratios)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [family.__name__ for family in FAMILIES]
    parser.add_argument("families", nargs="*", metavar="PATTERN", help=f"of {', '.join(names)}")
    parser.add_argument("--wall", action="store_true", help="wall-clock time")
    arguments = parser.parse_args()
    clock = time.perf_counter if arguments.wall else cpu_seconds
    put_on_path()
    cache = tempfile.TemporaryDirectory()  # Or libraries of random weights would fill the user's.
    measure.use_empty_cache(Path(cache.name))
    torch.set_num_threads(1)
    times: dict[str, list[dict[str, float]]] = collections.defaultdict(list)
    for family in FAMILIES:
        for scale in (1, 10) if re.search("|".join(arguments.families), family.__name__) else ():
            with tempfile.TemporaryDirectory() as folder:
                for trial in family(Bench(Path(folder), scale)):
                    times[trial.name].append(best_times(trial, clock))
    header = ["", "ms", "at 10 times", "growth", "best peer", "speed over it", "at 10 times"]
    caption = f"{measure.describe_machine(1)}; {'wall-clock' if arguments.wall else 'CPU'} time."
    report.show(header, [row_of(name, *pair) for name, pair in times.items()], caption)


if __name__ == "__main__":
    main()
