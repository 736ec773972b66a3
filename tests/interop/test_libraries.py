"""The optional libraries in other versions and states than the ones that the tests have installed."""

import json
import sys
from types import SimpleNamespace

import pytest
import safetensors.numpy

import seq2seq
import small_models
from helpers import needs, s2s
from seq2seq import models


@pytest.fixture
def gpt2_folder(tmp_path):
    needs("tokenizers")
    small_models.write_gpt2(tmp_path / "gpt2")
    return tmp_path / "gpt2"


@pytest.fixture
def pickled(tmp_path):
    """A model that has only pytorch_model.bin."""
    torch, folder = needs("torch"), tmp_path / "marian"
    small_models.write_marian(folder)
    arrays = safetensors.numpy.load_file(folder / "model.safetensors")
    torch.save({name: torch.tensor(array) for name, array in arrays.items()}, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    return folder


def import_(folder, status=0):
    return s2s("import", folder, "--output", folder.parent / "imported", status=status).stderr


def tokenizers_1():
    """Return a module with only the interface of tokenizers 1.0, over the earlier one that `transformers` requires.

    scripts/check_install.py tests the real one.
    """
    earlier = needs("tokenizers")
    if hasattr(earlier.Tokenizer, "compile"):
        return earlier

    class Tokenizer:
        @classmethod
        def from_str(cls, json):
            tokenizer = cls()
            tokenizer._inner = earlier.Tokenizer.from_str(json)
            return tokenizer

        def compile(self):
            inner = self._inner

            def encode(input, *, add_special_tokens=True, encode_special_tokens=False, padding=..., truncation=...):
                inner.encode_special_tokens = encode_special_tokens
                if padding is None:
                    inner.no_padding()
                if truncation is None:
                    inner.no_truncation()
                return SimpleNamespace(ids=inner.encode(input, add_special_tokens=add_special_tokens).ids)

            kept = {name: getattr(inner, name) for name in ("decode", "get_vocab_size", "id_to_token", "token_to_id")}
            return SimpleNamespace(encode=encode, added_tokens=inner.get_added_tokens_decoder(), **kept)

    return SimpleNamespace(Tokenizer=Tokenizer, __version__="1.0.0")


@pytest.mark.parametrize("form", ["tokenizer.json", "merges.txt"])
def test_gpt2_with_the_interface_of_tokenizers_1(gpt2_folder, tmp_path, monkeypatch, form):
    import_(gpt2_folder)
    before = (tmp_path / "imported").rename(tmp_path / "before")
    expected = seq2seq.load(before).sample("on the", 10, top_k=1)
    if form == "tokenizer.json":
        truncation = {"max_length": 2, "stride": 0, "strategy": "LongestFirst", "direction": "Right"}
        content = json.loads((before / form).read_bytes()) | {"truncation": truncation}
        (gpt2_folder / form).write_text(json.dumps(content))

    monkeypatch.setitem(sys.modules, "tokenizers", tokenizers_1())
    import_(gpt2_folder)
    for folder in (before, tmp_path / "imported"):
        model = seq2seq.load(folder)
        assert model.sample("on the", 10, top_k=1) == expected
        tokenizer = model._loaded.tokenizers.target
        (ids,) = tokenizer.encode(["on the<|endoftext|>"])
        assert [tokenizer.tokens()[id] for id in ids] == ["o", "n", "Ġthe", *"<|endoftext|>", "<|endoftext|>"]


def test_an_unknown_interface_of_tokenizers_is_not_blamed_on_the_file(gpt2_folder, tmp_path, monkeypatch):
    import_(gpt2_folder)
    before = (tmp_path / "imported").rename(tmp_path / "before")
    monkeypatch.setattr(needs("tokenizers"), "Tokenizer", object)
    with pytest.raises(AttributeError):
        seq2seq.load(before)
    with pytest.raises(AttributeError):
        import_(gpt2_folder)


@pytest.mark.parametrize("kind", [KeyError, TypeError, ValueError])
def test_a_bug_of_ours_is_not_blamed_on_the_model(gpt2_folder, monkeypatch, kind):
    def build(architecture):
        raise kind("a bug")

    monkeypatch.setattr(models, "build", build)
    with pytest.raises(kind, match="a bug"):
        import_(gpt2_folder)


@pytest.mark.parametrize("kind", [RuntimeError, TypeError])
def test_a_fault_of_pytorch_is_not_blamed_on_the_file(pickled, monkeypatch, kind):
    def load(*arguments, **options):
        raise kind("a changed interface")

    monkeypatch.setattr(needs("torch"), "load", load)
    with pytest.raises(kind, match="a changed interface"):
        import_(pickled)


@pytest.mark.parametrize("version", ["2.5.1", "2.9.1+cu128", "2.10.0a0+b558c986e8.nv25.11"])
def test_a_pytorch_that_a_pickle_can_exploit_never_reads_one(pickled, monkeypatch, version):
    torch, calls = needs("torch"), []
    monkeypatch.setattr(torch, "__version__", version)
    monkeypatch.setattr(torch, "load", lambda *arguments, **options: calls.append(arguments))
    message = import_(pickled, status=2)
    assert not calls
    assert "needs PyTorch 2.10 or newer" in message
    assert version in message


@pytest.mark.parametrize("version", ["2.10.0", "2.10.0+cpu", "3.0.0"])
def test_a_later_pytorch_reads_a_pickle(pickled, monkeypatch, version):
    monkeypatch.setattr(needs("torch"), "__version__", version)
    assert "holds: Transformer" in import_(pickled)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("raise ImportError('libstdc++.so.6: version not found', name='tokenizers')", "libstdc++.so.6"),
        ("import tokenizers.its_compiled_part", "tokenizers.its_compiled_part"),
        ("import one_of_its_dependencies", "one_of_its_dependencies"),
    ],
)
def test_a_package_that_fails_to_import_is_not_called_missing(gpt2_folder, tmp_path, monkeypatch, source, cause):
    (tmp_path / "tokenizers.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "tokenizers")
    message = import_(gpt2_folder, status=1)
    assert "installed but fails to import" in message
    assert cause in message


def test_a_missing_package_is_named_with_its_extra(gpt2_folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert 'package tokenizers. In a clone of s2s, run: pip install ".[hub]"' in import_(gpt2_folder, status=2)
