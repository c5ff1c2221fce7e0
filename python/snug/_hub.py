"""Downloads a model by its name on the Hugging Face Hub, with only the files that Snug reads."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatch

from snug._errors import CompileError
from snug._options import AnyPath

# OWNER/NAME, perhaps with @REVISION, and perhaps with the path of a GGUF file in it.
NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@([\w.-]+))?(?:/(.+\.gguf))?")
LOCAL_ENDINGS = (".snug", ".onnx", ".gguf", ".json")
SETTINGS = ("*.json", "chat_template.jinja", "merges.txt", "vocab.txt")
WEIGHTS = ("model.safetensors", "model-*-of-*.safetensors")
SPLIT = re.compile(r"-\d{5}(?=-of-\d{5}\.gguf$)")


def needed_files(files: Sequence[str]) -> list[str]:
    """Besides the top folder, sentence-transformers' modules have folders such as 1_Pooling."""
    own = [file for file in files if re.fullmatch(r"(\d+_\w+/)?[^/]+", file)]
    has_weights = any(fnmatch(file, pattern) for file in own for pattern in WEIGHTS)
    patterns = SETTINGS + (WEIGHTS if has_weights else ("*.safetensors",))
    return [file for file in own if any(fnmatch(os.path.basename(file), each) for each in patterns)]


def parts_of_gguf(name: str, files: Sequence[str], chosen: str | None) -> list[str]:
    models = sorted(file for file in files if file.endswith(".gguf"))
    wanted = [file for file in models if SPLIT.sub("", file) == SPLIT.sub("", chosen or models[0])]
    if not wanted or (chosen is None and wanted != models):
        listed = "".join(f"\n  {name}/{file}" for file in models) or " it has none"
        raise CompileError(f"name one of the GGUF files of '{name}':{listed}")
    return wanted


def download(name: str, revision: str | None, gguf: str | None) -> str:
    import huggingface_hub as hub

    try:
        files = hub.list_repo_files(name, revision=revision)
    except Exception as error:  # Without a network, an earlier download serves.
        try:
            folder = hub.snapshot_download(name, revision=revision, local_files_only=True)
        except Exception:
            raise error from None
        return os.path.join(folder, gguf or "")
    wanted = needed_files(files)
    has_weights = any(file.endswith(".safetensors") for file in wanted)
    if gguf or (not has_weights and any(file.endswith(".gguf") for file in files)):
        wanted = parts_of_gguf(name, files, gguf)
        gguf = wanted[0]
    elif not has_weights:
        raise CompileError(f"'{name}' has neither safetensors nor GGUF files")
    folder = hub.snapshot_download(name, revision=revision, allow_patterns=wanted)
    return os.path.join(folder, gguf or "")


def local_path(model: AnyPath) -> AnyPath:
    """Only a str that names nothing here is looked for on the Hub."""
    match = NAME.fullmatch(model) if isinstance(model, str) else None
    if match is None or match[1].endswith(LOCAL_ENDINGS) or os.path.lexists(match[1].split("/")[0]):
        return model
    try:
        return download(*match.groups())
    except CompileError:
        raise
    except ImportError as error:
        advice = "to download it from the Hub, pip install huggingface_hub"
        raise CompileError(f"there is no file or folder '{model}'; {advice}") from error
    except Exception as error:
        raise CompileError(f"'{model}' is no file, and cannot be downloaded: {error}") from error
