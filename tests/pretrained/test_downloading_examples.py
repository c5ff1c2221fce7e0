"""The examples that download give, by the commands on their pages, what their peers give."""

import shutil
import sys

import numpy as np
import pytest
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image

from tests.harness import emulator
from tests.harness.compiler import ROOT, run, snug, variables

PROMPT = "Zoë’s naïve plan for the new compiler was"
SENTENCES = ["A cat dozes in the sun.", "Rates rose again.", "The kitten is asleep on a warm sill."]
needs_toolkit = pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no CUDA Toolkit")


def example(name, *words):
    return run(sys.executable, ROOT / "examples" / name / f"{name}.py", *words)


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)  # It may hold several copies of the weights.


def greedy_text(model, tokenizer, count):
    prompt = tokenizer(PROMPT, return_tensors="pt")
    tokens = model.eval().generate(**prompt, max_new_tokens=count, do_sample=False)[0]
    assert len(tokens) == prompt["input_ids"].numel() + count
    return tokenizer.decode(tokens, clean_up_tokenization_spaces=False) + "\n"


def test_gpt2_writes_the_greedy_text_of_transformers(folder):
    name = "openai-community/gpt2"
    model = transformers.GPT2LMHeadModel.from_pretrained(name)
    wanted = greedy_text(model, transformers.AutoTokenizer.from_pretrained(name), 64)
    command = ["gpt2", PROMPT, "--tokens", 64, "--folder", folder]
    assert example(*command, "--temperature", 0) == wanted
    first, again, other = (example(*command, "--seed", seed) for seed in (1, 1, 2))
    assert first == again != other


def test_a_small_sharded_gpt2_on_the_emulator(folder):
    torch.manual_seed(0)
    config = transformers.GPT2Config(n_embd=8, n_head=2, n_layer=2, initializer_range=1.0)
    model = transformers.GPT2LMHeadModel(config)
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
    model.save_pretrained(folder / "model", max_shard_size="20KB")
    tokenizer.save_pretrained(folder / "model")
    assert len(list((folder / "model").glob("*.safetensors"))) > 1
    command = ["gpt2", PROMPT, "--tokens", 4, "--temperature", 0, "--model", folder / "model"]
    with variables(emulator.environment()):
        found = example(*command, "--folder", folder, "--target", "cuda", "--arch", "sm_80")
    assert found == greedy_text(model, tokenizer, 4)


def test_resnet_names_the_classes_that_timm_finds(folder):
    rows, columns = np.mgrid[:236, :236]
    tiles = (rows // 16 + columns // 16) % 2
    picture = Image.fromarray(np.uint8(np.stack([tiles * 200, rows, tiles * columns], -1)))
    picture.save(folder / "tiles.png")
    side = 0.95 * 236
    box = (118 - side / 2,) * 2 + (118 + side / 2,) * 2
    pixels = np.asarray(picture.resize((224, 224), Image.Resampling.BICUBIC, box)) / 255
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    x = (pixels - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
    with torch.no_grad():
        best = model(torch.tensor(x).float().permute(2, 0, 1)[None])[0].softmax(0).topk(5)
    names = timm.data.ImageNetInfo()
    lines = example("resnet", folder / "tiles.png").splitlines()[1:]
    for line, probability, number in zip(lines, best.values, best.indices, strict=True):
        percent, name = line.split("%  ")
        assert name == names.index_to_description(int(number), detailed=False)
        assert abs(float(percent) - 100 * probability) <= 0.051


def test_embeddings_are_those_of_the_original_model(folder):
    sentences = [*SENTENCES, *(f"{count} " + "words " * count for count in range(0, 320, 10))]
    printed = example("embeddings", *sentences, "--save", folder / "vectors.npy")
    assert printed.splitlines()[0].endswith(SENTENCES[2])
    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name)
    for sentence, found in zip(sentences, np.load(folder / "vectors.npy"), strict=True):
        tokens = tokenizer(sentence, truncation=True, max_length=256, return_tensors="pt")
        with torch.no_grad():
            wanted = torch.nn.functional.normalize(model(**tokens)[0].mean(1))[0].numpy()
        assert np.abs(found - wanted).max() <= 1e-4 * np.abs(wanted).max()


@needs_toolkit
def test_the_examples_compile_with_nvrtc(folder):
    def weights(model):
        return "--weights", hf_hub_download(model, "model.safetensors")

    encoder = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    for command in [
        (ROOT / "examples/gpt2/gpt2.snug", *weights("openai-community/gpt2")),
        (ROOT / "examples/resnet/resnet.snug", *weights("timm/resnet18.a1_in1k")),
        (encoder, "--max-dim", "batch_size=32", "--max-dim", "sequence_length=256"),
    ]:
        snug("compile", *command, "--target", "cuda", "--arch", "sm_80", "-o", folder / "model")
        assert "sm_80" in run(folder / "model", "info")
