"""Small models with random weights, saved by transformers as a download would be."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from tests.harness.values import Array

TOLERANCE = 1e-4


def random_model(auto_class: Any, model_type: str, **settings: Any) -> Any:
    """No weight keeps a neutral value, so that a norm or a bias which is left out shows."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **settings)
    model = auto_class.from_config(config, attn_implementation="eager").eval()
    with torch.no_grad():
        for weight in model.parameters():
            weight += torch.randn_like(weight) * (0.3 if weight.ndim == 1 else 0.15)
    return model


def save(model: Any, folder: Path) -> Path:
    transformers.logging.disable_progress_bar()
    model.save_pretrained(folder)
    return folder


def assert_close(found: Array, wanted: torch.Tensor) -> None:
    np.testing.assert_allclose(found, wanted.detach().numpy(), rtol=0, atol=TOLERANCE)
