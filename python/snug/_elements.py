"""The element types, and what NumPy, DLPack and safetensors call them."""

import re
from typing import Any, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
DlpackType: TypeAlias = tuple[int, int, int]  # A code, the bits and the lanes.


class Element(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    dlpack_code: int

    @property
    def dlpack_type(self) -> DlpackType:
        return self.dlpack_code, 8 * self.dtype.itemsize, 1


# In the order of SnugElement.
ELEMENTS = (
    *(Element(f"f{bits}", np.dtype(f"float{bits}"), 2) for bits in (32, 64, 16)),
    Element("bf16", np.dtype(ml_dtypes.bfloat16), 4),
    *(Element(f"i{bits}", np.dtype(f"int{bits}"), 0) for bits in (8, 16, 32, 64)),
    *(Element(f"u{bits}", np.dtype(f"uint{bits}"), 1) for bits in (8, 16, 32, 64)),
    Element("bool", np.dtype(bool), 6),
)
BY_DTYPE = {element.dtype: element for element in ELEMENTS}
BY_DLPACK_TYPE = {element.dlpack_type: element for element in ELEMENTS}

# The types of 8 bits or fewer that ml_dtypes has and Snug lacks, and those that hold their values.
CARRIERS: dict[np.dtype[Any], np.dtype[Any]] = {
    np.dtype(getattr(ml_dtypes, name)): np.dtype(carrier)
    for pattern, carrier in ((r"float[468]_\w+", "float32"), (r"u?int[24]", "int8"))
    for name in dir(ml_dtypes)
    if re.fullmatch(pattern, name)
}


class Tensor(NamedTuple):
    """What a model declares of an input, an output, a weight or a state."""

    name: str
    dtype: np.dtype[Any]
    max_shape: Shape
    type: str  # Such as "f32[B, 4]".
