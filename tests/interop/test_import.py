import json
import shutil

import pytest

import seq2seq
from helpers import changed, events, needs, s2s, toy_config, toy_pairs

PROMPTS = ["eins zwei", "  Ünseen 😀 text\n", "fünf"]


def imported(source, folder, *options):
    s2s("import", source, "--output", folder / "imported", *options)
    return seq2seq.load(folder / "imported")


def test_gpt2_writes_what_transformers_writes(gpt2, tmp_path):
    (folder, theirs, tokenizer), torch = gpt2, needs("torch")
    ours = imported(folder, tmp_path)
    for prompt in PROMPTS:
        ids = theirs.generate(torch.tensor([tokenizer.encode(prompt).ids]), max_new_tokens=30, do_sample=False)
        assert ours.sample(prompt, 30, top_k=1) == tokenizer.decode(ids[0].tolist())

    (tmp_path / "text.txt").write_text("eins zwei drei\n")
    ids = torch.tensor([[0, *tokenizer.encode("eins zwei drei\n").ids]])
    scores = json.loads(
        s2s("valid", "--model", tmp_path / "imported", "--data", tmp_path / "text.txt", "--json").stdout
    )
    assert scores["loss"] == pytest.approx(theirs(ids, labels=ids).loss.item(), rel=1e-5)
    assert 0 not in ours._loaded.tokenizers.target.encode(["<|endoftext|>"])[0][:-1]


@pytest.mark.parametrize("form", ["pytorch", "shards", "bfloat16", "merges"])
def test_other_ways_of_saving(gpt2, tmp_path, form):
    (folder, theirs, tokenizer), torch, other = gpt2, needs("torch"), tmp_path / "other"
    shutil.copytree(folder, other)
    (other / ("tokenizer.json" if form == "merges" else "model.safetensors")).unlink()
    if form == "pytorch":
        torch.save(theirs.state_dict(), other / "pytorch_model.bin")
    elif form == "merges":
        tokenizer.save_model(str(other))
    else:
        type(theirs).from_pretrained(folder, dtype="bfloat16" if form == "bfloat16" else "float32").save_pretrained(
            other, max_shard_size="20KB"
        )
    found, expected = imported(other, tmp_path / "a")._loaded, imported(folder, tmp_path / "b")._loaded
    assert found.tokenizers.target.encode(PROMPTS) == expected.tokenizers.target.encode(PROMPTS)
    for name, parameter in found.network.parameters().items():
        assert parameter.numpy() == pytest.approx(
            expected.network.parameters()[name].numpy(), rel=0.005 * (form == "bfloat16")
        )


def test_gpt2_is_fine_tuned(gpt2, tmp_path):
    imported(gpt2[0], tmp_path)
    (tmp_path / "text.txt").write_text("\n".join(target for _, target in toy_pairs(1000)), "utf-8")
    train = {"init_from": str(tmp_path / "imported"), "max_steps": 10, "checkpoint_every": 99}
    run = seq2seq.train(
        {"task": "lm", "output": tmp_path / "run", "data": {"train": tmp_path / "text.txt"}, "train": train}
    )
    before, after = events(run, "valid")
    assert after["loss"] < before["loss"]


def test_marian_scores_as_transformers_does(marian, tmp_path):
    (folder, theirs, tokenizer), torch = marian, needs("torch")
    ours = imported(folder, tmp_path)._loaded
    for source, target in [*toy_pairs(3, seed=5), (">>nld<< one ＴＷＯ Ω", "eins")]:
        inputs = tokenizer([source], text_target=[target], return_tensors="pt")
        (pair,) = seq2seq.inference.scoring.encode_pairs(ours, [source], [target])
        assert pair == (inputs["input_ids"][0].tolist(), inputs["labels"][0].tolist())
        expected = theirs(**inputs).logits[0].log_softmax(1)[torch.arange(len(pair.target)), pair.target]
        found = ours.network.token_log_probs(seq2seq.inference.scoring.as_batch([pair]))
        assert found == pytest.approx(expected.detach().numpy(), abs=1e-4)


def test_marians_tags_and_fine_tuning(marian, tmp_path):
    assert "deu, nld" in s2s("import", marian[0], "--output", tmp_path / "no", "--target-lang=fr", status=2).stderr
    model = imported(marian[0], tmp_path, "--target-lang=nld")
    untagged, dutch, german = model.score(["one", ">>nld<< one", ">>deu<< one"], ["eins"] * 3)
    assert untagged == pytest.approx(dutch) != pytest.approx(german)
    assert all(text and "<" not in text for text in model.translate(["one two", ">>deu<< six"]))

    config = changed(toy_config(tmp_path), model=None, data__tokenizer=None, train__init_from=tmp_path / "imported")
    before, after = events(seq2seq.train(config), "valid")
    assert after["loss"] < before["loss"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "bert"}, "its model_type is bert"),
        ({"n_layer": 3}, "it lacks 'h.2."),
        ({"n_inner": 7}, "not of the shape"),
        ({"n_head": 5}, "divisible"),
        ({"scale_attn_by_inverse_layer_idx": True}, "only False is supported"),
        ("model.safetensors", "model.safetensors is damaged"),
        ("tokenizer.json", "not a Hugging Face tokenizer"),
        ("config.json", "config.json is not a JSON object"),
    ],
)
def test_what_cannot_be_imported_is_named_and_leaves_nothing(gpt2, tmp_path, change, message):
    source = shutil.copytree(gpt2[0], tmp_path / "source")
    if isinstance(change, str):
        (source / change).write_bytes((source / change).read_bytes()[:50])
    else:
        (source / "config.json").write_text(json.dumps(json.loads((source / "config.json").read_text()) | change))
    assert message in s2s("import", source, "--output", tmp_path / "out", status=2).stderr
    assert list(tmp_path.iterdir()) == [source]


def test_a_pickle_that_would_run_code_is_refused(gpt2, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    source = shutil.copytree(gpt2[0], tmp_path / "source", ignore=shutil.ignore_patterns("*.safetensors"))
    needs("torch").save({"wte.weight": Trap()}, source / "pytorch_model.bin")
    assert "more than weights" in s2s("import", source, "--output", tmp_path / "out", status=2).stderr
    assert not (tmp_path / "sprung").exists()


def test_an_output_with_files_is_left_alone(gpt2):
    assert "already there" in s2s("import", gpt2[0], "--output", gpt2[0], status=2).stderr
    assert "neither a folder" in s2s("import", "./absent", "--output", gpt2[0] / "new", status=2).stderr
