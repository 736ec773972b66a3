"""Whatever is wrong with a pretrained model's files, the import ends with a message and no traceback."""

import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

import small_models
from helpers import needs
from properties import for_random_cases
from seq2seq import InputError
from seq2seq.interop.importing import import_model
from seq2seq.interop.task_choice import TaskChoice

VALUES = [None, True, -1, 0, 3, 1.5, 10**30, float("nan"), "", "x", "..", "\ud800", "x" * 5000, [], [1], {}, {"a": 1}]
SETTINGS = ["n_inner", "activation_function", "decoder_start_token_id", "scale_embedding", "weight_map"]


def damage_bytes(path, rng):
    content = bytearray(path.read_bytes())
    if rng.random() < 0.3:
        del content[rng.randrange(len(content)) :]
    else:
        content[rng.randrange(min(len(content), 3000))] = rng.randrange(256)
    path.write_bytes(content)


def damage_json(path, rng):
    content = json.loads(path.read_text())
    part = content.get("weight_map", content)
    key = rng.choice([*part, *SETTINGS])
    if rng.random() < 0.2:
        part[rng.choice(["\ud800", "other"])] = part.pop(key, 0)
    else:
        part[key] = rng.choice(VALUES)
    path.write_text(json.dumps(content))


def damage_array(path, rng):
    arrays = safetensors.numpy.load_file(path)
    name = rng.choice(sorted(arrays))
    shape = rng.choice([(), (0,), (3,), (8, 3), (2, 2, 2), arrays[name].shape])
    value, dtype = rng.choice([(1, "int32"), (1, "float16"), (np.nan, "float32"), (1e300, "float64")])
    arrays[rng.choice([name, name, "lm_head.weight", "final_logits_bias"])] = np.full(shape, value, dtype)
    safetensors.numpy.save_file(arrays, path)


@pytest.mark.parametrize("form", ["gpt2", "marian", "shards", "pickle", "old pickle"])
def test_a_damaged_model_is_refused_or_imported(tmp_path, form):
    whole, damaged, output = tmp_path / "whole", tmp_path / "damaged", tmp_path / "output"
    if form == "gpt2":
        needs("tokenizers")
        small_models.write_gpt2(whole)
    else:
        small_models.write_marian(whole)
    arrays = safetensors.numpy.load_file(whole / "model.safetensors")
    if form == "shards":
        (whole / "model.safetensors").rename(whole / "1.safetensors")
        index = {"weight_map": dict.fromkeys(arrays, "1.safetensors")}
        (whole / "model.safetensors.index.json").write_text(json.dumps(index))
    elif "pickle" in form:
        torch = needs("torch")
        state = {name: torch.tensor(array) for name, array in arrays.items()}
        torch.save(state, whole / "pytorch_model.bin", _use_new_zipfile_serialization=form == "pickle")
        (whole / "model.safetensors").unlink()
    refusals = []

    def check(rng):
        shutil.rmtree(output, ignore_errors=True)
        shutil.rmtree(damaged, ignore_errors=True)
        shutil.copytree(whole, damaged)
        path = rng.choice(sorted(damaged.glob("*.bin" if "pickle" in form else "*")))
        damage = {".json": damage_json, ".safetensors": damage_array}.get(path.suffix, damage_bytes)
        rng.choice([damage, damage, damage_bytes])(path, rng)
        try:
            import_model(str(damaged), output, TaskChoice())
        except InputError as error:
            refusals.append(str(error))
            assert not output.exists()
        else:
            assert (output / "model.safetensors").exists()

    for_random_cases(60, check)
    assert all(message.startswith(f"{damaged} cannot be imported: ") for message in refusals)
