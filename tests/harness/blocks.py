"""Random block-quantised weights, as runtime/core/block_format.h describes them."""

from dataclasses import asdict, dataclass

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint32]
Floats = NDArray[np.float32]
F16, BF16, F32, POWER = range(4)


@dataclass(frozen=True)
class Format:
    length: int
    bits: int
    span: int
    scale_type: int = F16
    zero: int = 0
    zero_bits: int = 0
    has_min: int = 0
    group: int = 0
    subscale_bits: int = 0
    subscale_zero: int = 0
    table: tuple[int, ...] = ()

    def record(self) -> str:
        """As `prim.dequantize` takes it."""
        fields = asdict(self) | {"table": list(self.table)}
        return "{" + ", ".join(f"{name}: {value}" for name, value in fields.items() if value) + "}"


def bits_of(entries: Words, count: int) -> Words:
    """The lowest bits of the entries along the last axis, one after another."""
    bits = entries[..., None] >> np.arange(count, dtype=np.uint32) & 1
    return bits.reshape(*entries.shape[:-1], -1).astype(np.uint32)


def words_of(*streams: Words) -> Words:
    bits = np.concatenate(streams, -1)
    bits = np.pad(bits, [(0, 0)] * (bits.ndim - 1) + [(0, -bits.shape[-1] % 32)])
    return np.ascontiguousarray(np.packbits(bits, -1, bitorder="little")).view(np.uint32)


def plane(codes: Words, count: int) -> Words:
    """Of codes[..., chunk, 32] that have so many bits."""
    quads = codes.reshape(*codes.shape[:-1], count, 8 // count, 4)
    return words_of(bits_of(quads.swapaxes(-1, -2).reshape(codes.shape), count))


def random_scales(
    generator: np.random.Generator, scale_type: int, shape: tuple[int, ...]
) -> tuple[Floats, Words]:
    """Their values, and their stream of bits."""
    if scale_type == POWER:
        exponents = generator.integers(120, 126, shape, dtype=np.uint32)
        return (2.0 ** (exponents - 128.0)).astype(np.float32), bits_of(exponents, 8)
    dtype = np.dtype([np.float16, ml_dtypes.bfloat16, np.float32][scale_type])
    values = generator.normal(0, 0.02, shape).astype(dtype)
    entries = values.view(f"u{dtype.itemsize}").astype(np.uint32)
    return values.astype(np.float32), bits_of(entries, 8 * dtype.itemsize)


def random_blocks(form: Format, shape: tuple[int, ...], seed: int = 0) -> tuple[Words, Floats]:
    """The words of so many blocks, and their weights. Each has one more axis than `shape`."""
    generator = np.random.default_rng(seed)

    def entries(span: int, bits: int) -> Words:
        return generator.integers(0, 1 << bits, (*shape, form.length // span), dtype=np.uint32)

    def spread(values: Floats | Words) -> Floats:
        return np.repeat(values, form.length // values.shape[-1], -1).astype(np.float32)

    spans = (*shape, form.length // form.span)
    first = [random_scales(generator, form.scale_type, spans) for _ in range(1 + form.has_min)]
    second = [entries(form.group, form.subscale_bits) for _ in first if form.group]
    factors = [spread(values) for values, _ in first]
    for i, subscales in enumerate(second):
        factors[i] *= spread(subscales) - (form.subscale_zero if i == 0 else 0)
    parts = [words_of(*(s for _, s in first), *(bits_of(s, form.subscale_bits) for s in second))]

    codes = entries(1, form.bits)
    levels = spread(np.array(form.table, np.float32)[codes] if form.table else codes) - form.zero
    if form.zero_bits:
        zeros = entries(form.span, form.zero_bits)
        levels -= spread(zeros)
        parts.append(words_of(bits_of(zeros, form.zero_bits)))
    chunks = codes.reshape(*shape, -1, 32)
    low = max(bits for bits in (2, 4, 8) if bits <= form.bits)
    planes = [plane(chunks, low)]
    if form.bits > low:
        planes.append(plane(chunks >> np.uint32(low), form.bits - low))
    parts.append(np.concatenate(planes, -1).reshape(*shape, -1))
    weights = factors[0] * levels
    return np.concatenate(parts, -1), weights + factors[1] if form.has_min else weights


def rounded_by_chunks(x: Floats) -> NDArray[np.float64]:
    """The activations as `--precision int8` rounds them, along the last axis."""
    depth = x.shape[-1]
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -depth % 32)])
    chunks = padded.reshape(*x.shape[:-1], padded.shape[-1] // 32, 32)
    scales = np.abs(chunks).max(-1, keepdims=True) / np.float32(127)
    levels = np.round(chunks * (1 / np.where(scales > 0, scales, 1))).astype(np.float64)
    return (levels * scales).reshape(padded.shape)[..., :depth]
