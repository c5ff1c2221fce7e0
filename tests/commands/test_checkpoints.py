"""Hugging Face checkpoints as they come: folders, shards and their index, and what goes wrong."""

import json
import pickle

import numpy as np
import pytest
from safetensors.numpy import save_file

MODEL = """\
weight layer = {a: f32[3], b: f32[3], c: f32[3]}
entry e() -> (y: f32[3]) { return layer.a + 10 * layer.b + 100 * layer.c }
"""
TENSORS = {f"layer.{name}": np.full(3, i + 1, np.float32) for i, name in enumerate("abc")}
SHARDS = {"layer.a": "one.safetensors", "layer.b": "two.safetensors", "layer.c": "one.safetensors"}
INDEX = "hub/model.safetensors.index.json"
LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"


@pytest.fixture
def hub(snug):
    snug.write(MODEL)
    snug.write(json.dumps({"metadata": {}, "weight_map": SHARDS}), INDEX)
    for shard in set(SHARDS.values()):
        held = {name: TENSORS[name] for name in SHARDS if SHARDS[name] == shard}
        save_file(held, snug.folder / "hub" / shard)
    return snug.folder / "hub"


def complaint(snug, weights="hub"):
    return snug("check", "model.snug", "--weights", weights, status=1).stderr


def test_shards_are_joined_and_a_changed_one_is_noticed(snug, hub):
    (hub / "two.safetensors").rename(snug.folder / "blob")
    (hub / "two.safetensors").symlink_to("../blob")
    assert "321" in snug("run", "model.snug", "--weights", "hub").stdout
    save_file({"layer.b": np.full(3, 7, np.float32)}, snug.folder / "blob")
    assert "371" in snug("run", "model.snug", "--weights", "hub").stdout
    assert not snug("check", "model.snug", "--weights", INDEX).stderr


def test_the_output_does_not_replace_a_shard(snug, hub):
    before = (hub / "two.safetensors").read_bytes()
    words = ["compile", "model.snug", "--weights", "hub", "-o", "hub/two.safetensors"]
    assert "would replace" in snug(*words, status=2).stderr
    assert (hub / "two.safetensors").read_bytes() == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"layer.b": "three.safetensors"}, "the shard 'three.safetensors' is missing"),
        ({"layer.b": "../hub/two.safetensors"}, "outside the index's folder"),
        ({"layer.b": "/two.safetensors"}, "outside the index's folder"),
        ({"layer.c": "two.safetensors"}, "'one.safetensors' holds 'layer.c'"),
        ({"layer.d": "two.safetensors"}, "'two.safetensors' lacks 'layer.d'"),
        ({"layer.b": 2}, "the shard of 'layer.b' is not the name of a file"),
    ],
)
def test_an_index_that_disagrees_with_its_shards(snug, hub, changes, message):
    snug.write(json.dumps({"weight_map": SHARDS | changes}), INDEX)
    printed = complaint(snug)
    assert INDEX in printed
    assert message in printed


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (INDEX, '{"weight_map": {"layer.a', "not valid JSON"),
        (INDEX, '{"model_type": "bert"}', 'no "weight_map"'),
        (INDEX, LFS_POINTER, "git lfs pull"),
        ("hub/two.safetensors", LFS_POINTER, "git lfs pull"),
    ],
)
def test_a_wrong_file_in_the_folder(snug, hub, name, content, message):
    snug.write(content, name)
    printed = complaint(snug)
    assert name in printed
    assert message in printed


def test_a_folder_without_an_index(snug, hub):
    (snug.folder / INDEX).unlink()
    assert "2 files named *.safetensors" in complaint(snug)
    (hub / "one.safetensors").unlink()
    save_file(TENSORS, hub / "two.safetensors")
    snug("check", "model.snug", "--weights", "hub")
    (hub / "two.safetensors").unlink()
    assert "has no *.safetensors" in complaint(snug)
    snug.write(pickle.dumps({}, protocol=2), "hub/pytorch_model.bin")
    assert "safetensors.torch.save_file" in complaint(snug)


def test_extras_of_every_layer_make_a_short_note(snug, hub):
    extras = {f"bn{i}.num_batches_tracked": np.array(5) for i in range(20)}
    save_file(TENSORS | extras | {"head": np.ones(2)}, hub / "model.safetensors")
    note = snug("check", "model.snug", "--weights", "hub").stderr
    assert "'bn0.num_batches_tracked' and 19 like it, 'head'\n" in note
