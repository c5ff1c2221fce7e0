"""ONNX's operators that resample images and signals, or work on boxes."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tests.audit.case import Case, N, Operand, between, data, weights
from tests.audit.onnx_operators import op, unmasked, written
from tests.audit.prelude import linear_maps


def resized(title: str, more: str, size: tuple[int, int], **settings: object) -> Case:
    reference = partial(functional.interpolate, size=size, **settings)
    arguments = f"none, none, tensor({[1, 2, *size]}), {more}"
    return op(f"Resize {title}", arguments, reference, x=data(1, 2, 9, 11))


CORNERS = 'mode = "linear", coordinate_transformation_mode = "align_corners"'
NEAREST = 'coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"'

RESIZING = [
    resized("nearest", NEAREST, (500, 600)),
    resized("linear", 'mode = "linear"', (13, 3001), mode="bilinear"),
    resized("corners", CORNERS, (4, 17), mode="bilinear", align_corners=True),
    resized("cubic", 'mode = "cubic"', (13, 17), mode="bicubic"),
    resized("antialiased", 'mode = "linear", antialias = 1, exclude_outside = 1', (4, 3),
            mode="bilinear", antialias=True),
    op("Upsample", "tensor([1.0, 1, 3000])", lambda x: x.repeat_interleave(3000, 2),
       x=data(1, 2, 3)),
]  # fmt: skip


def grid_cases(mode: str, padding: str) -> list[Case]:
    more = f'mode = "{mode}", padding_mode = "{padding}"'
    theirs = mode if mode == "nearest" else f"bi{mode}"

    def reference(x: Tensor, grid: Tensor) -> Tensor:
        """PyTorch's own indices overflow far outside, and it rounds 16-bit coordinates."""
        wide = torch.promote_types(x.dtype, torch.float32)
        at = grid.to(wide)
        near = at.nan_to_num(0, 1, -1).fmod(4) if padding == "reflection" else at.clamp(-9, 9)
        return functional.grid_sample(x.to(wide), near, theirs, padding, False).to(x.dtype)

    title = f"GridSample {mode} {padding}"
    return [
        *linear_maps(
            op(title, more, reference, x=data(1, 2, 4, 8), grid=between(-1.3, 1.3, 1, N, 1, 2))
        ),
        op(f"{title} far", more, reference, x=weights(1, 2, 4, 8), grid=data(1, 9, 3, 2)),
    ]


def bilinear(image: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """[channels, *points] from [channels, height, width], with zeros around it."""

    def shares(at: Tensor, n: int) -> Tensor:
        below, places = at.floor()[..., None], torch.arange(n)
        fraction = at[..., None] - below
        return (places == below) * (1 - fraction) + (places == below + 1) * fraction

    down, across = shares(rows, image.shape[1]), shares(columns, image.shape[2])
    return torch.einsum("chw,...h,...w->c...", image, down, across)


def aligned(samples: int, x: Tensor, box: Tensor) -> Tensor:
    """Two by two bins of one box that lies inside the image."""
    left, top, right, bottom = box[0] - 0.5
    places = (torch.arange(2 * samples, dtype=x.dtype) + 0.5) / (2 * samples)
    rows, columns = top + places * (bottom - top), left + places * (right - left)
    points = bilinear(x[0], *torch.meshgrid(rows, columns, indexing="ij"))
    return functional.avg_pool2d(points[None], samples)


def deformed(x: Tensor, w: Tensor, offset: Tensor, b: Tensor, mask: Tensor) -> Tensor:
    taps, places = torch.arange(4)[:, None, None], torch.arange(3)
    rows = offset[0, 0::2].clamp(-9, 9) + taps // 2 + places[:, None]
    columns = offset[0, 1::2].clamp(-9, 9) + taps % 2 + places
    samples = bilinear(x[0], rows, columns) * mask[0]
    return (torch.einsum("cthw,oct->ohw", samples, w.flatten(2)) + b[:, None, None])[None]


def deformation(title: str, x: Operand, offset: Operand) -> Case:
    operands = {"w": weights(3, 2, 2, 2), "offset": offset, "b": weights(3)}
    return op(title, "", deformed, x=x, **operands, mask=between(0, 1, 1, 4, 3, 3))


BOX = Operand((1, 4), lambda draw: draw.uniform(0, 1) + np.array([1, 1, 4, 4]))
BINS = "tensor([0]), output_height = 2, output_width = 2, sampling_ratio = %d"

SAMPLING = [
    *[case for mode in ("nearest", "linear", "cubic")
      for padding in ("zeros", "border", "reflection") for case in grid_cases(mode, padding)],
    op("AffineGrid", "tensor([2, 1, 3, 3001])",
       lambda theta: functional.affine_grid(theta, [2, 1, 3, 3001], False), theta=data(2, 2, 3)),
    *linear_maps(op("RoiAlign", BINS % 2, partial(aligned, 2), x=data(1, 2, 6, 6), box=BOX)),
    written("RoiAlign finely", f"RoiAlign(x, stop_gradient(box), {BINS % 50})",
            lambda x, box: aligned(50, x, box.detach()), x=data(1, 2, 6, 6), box=BOX),
    deformation("DeformConv", data(1, 2, 4, 4), between(-1, 1, 1, 8, 3, 3)),
    deformation("DeformConv far", weights(1, 2, 4, 4), data(1, 8, 3, 3)),
]  # fmt: skip


def suppressed(boxes: Tensor) -> Tensor:
    """The first box has the highest score. Which is the next that it leaves?"""
    low, high = boxes[0].double().unflatten(1, (2, 2)).sort(1).values.unbind(1)
    shared = (high.minimum(high[0]) - low.maximum(low[0])).clamp(min=0).prod(1)
    areas = (high - low).prod(1)
    is_covered = shared / (areas + areas[0] - shared) > 0.125
    return torch.cat([~is_covered[1:], torch.tensor([True])]).int().argmax() + 1


def transformed(x: Tensor, inverse: bool = False) -> Tensor:
    """PyTorch transforms no 16-bit floats."""
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    z = torch.view_as_complex(wide.contiguous())
    return torch.view_as_real(torch.fft.ifft(z) if inverse else torch.fft.fft(z)).to(x.dtype)


def short_time(x: Tensor, window: Tensor) -> Tensor:
    frames = x[..., 0].unfold(1, 16, 4) * window
    return transformed(functional.pad(frames[..., None], (0, 1)))[:, :, :9]


SCORES = "-arange(9, T)[none, none], tensor([2]), tensor([0.125], T)"

OTHERS = [
    Case("onnx.NonMaxSuppression",
         f"sum(concat([onnx.NonMaxSuppression(boxes, {SCORES})[:, 2], tensor([9])])[1:2])",
         suppressed, {"boxes": data(1, 9, 4, into=np.cbrt)}, is_pointwise=True, has_gradient=False),
    replace(op("DFT", "", transformed, x=unmasked(2, N, 2)), long=4096),
    op("DFT inverse", "inverse = 1", partial(transformed, inverse=True), x=unmasked(2, 48, 2)),
    written("STFT", "STFT(x, tensor(4), w)", short_time, x=unmasked(1, N, 1), w=between(0, 1, 16)),
]  # fmt: skip

CASES = [*RESIZING, *SAMPLING, *OTHERS]
