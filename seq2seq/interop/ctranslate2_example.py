"""The files that go into an export beside the model: the tokenizers, and example.py, which shows how to use it."""

from typing import NamedTuple

from seq2seq.data.tokenizers.base import Tokenizer
from seq2seq.data.tokenizers.imported import ImportedTokenizer
from seq2seq.data.tokenizers.marian import MarianTokenizer
from seq2seq.data.tokenizers.t5 import T5Tokenizer
from seq2seq.storage.loaded_model import LoadedModel

_HEAD = '''"""{purpose}"""

import sys
import unicodedata
from pathlib import Path

import ctranslate2
{imports}
HERE = Path(__file__).parent
{setup}

def encode(text):
    text = unicodedata.normalize("NFC", text{lower})
{features}    return {encode}


def decode(tokens):
    return unicodedata.normalize("NFC", {decode})


sys.stdin.reconfigure(encoding="utf-8-sig", newline="\\n")
sys.stdout.reconfigure(encoding="utf-8")
'''
_FEATURES = """    text, *cells = text.split("\\t")  # a lemma, a tab, and features between semicolons
    features = ["⟨" + "_".join(one.split()) + "⟩" for cell in cells for one in cell.split(";") if one.strip()]
"""
_LANGUAGE = """LANGUAGES = {names!r}
if len(sys.argv) != 2 or sys.argv[1] not in LANGUAGES:
    sys.exit("Name the language to translate into: " + ", ".join(LANGUAGES))
TAG = "⟨>" + sys.argv[1] + "⟩"
"""
_HUGGING_FACE = """{side} = tokenizers.Tokenizer.from_str((HERE / "{side}.json").read_text("utf-8-sig"))
if hasattr({side}, "compile"):  # from version 1.0 of tokenizers
    {side} = {side}.compile()
"""
_TRANSLATE = """translator = ctranslate2.Translator(str(HERE), compute_type="float32")  # or "int8"
sources = [encode(line.strip()) for line in sys.stdin]
for result in translator.translate_batch(sources, beam_size=5, max_batch_size=32, disable_unk=True):
    print(decode(result.hypotheses[0]).strip())
"""
_CONTINUE = """generator = ctranslate2.Generator(str(HERE), compute_type="float32")  # or "int8"
prompt = encode(sys.stdin.read())
(result,) = generator.generate_batch([prompt], max_length={length}, include_prompt_in_result=False, disable_unk=True)
print(decode(prompt + result.sequences[0]))
"""


class Usage(NamedTuple):
    """The docstring of example.py, and the code at its end that runs the model."""

    purpose: str
    code: str


def translating() -> Usage:
    return Usage("Translates the lines of standard input.", _TRANSLATE)


def generating(max_length: int) -> Usage:
    return Usage("Continues standard input greedily.", _CONTINUE.format(length=max_length))


class _Side(NamedTuple):
    """The Python source that tokenises one side in example.py, and the files that it opens."""

    encode: str
    decode: str
    library: str = ""
    setup: str = ""
    files: dict[str, bytes] = {}  # noqa: RUF012


def files(loaded: LoadedModel, usage: Usage) -> dict[str, bytes]:
    """Return the content of example.py and of the tokenizer files, by name."""
    has_features, names = bool(loaded.text.columns), list(loaded.text.target_langs)
    source, target = _side("source", loaded.tokenizers.source, bool(names)), _side("target", loaded.tokenizers.target)
    encode = source.encode
    program = _HEAD.format(
        purpose=usage.purpose,
        imports="".join(f"import {name}\n" for name in sorted({source.library, target.library} - {""})),
        setup=source.setup + target.setup + (_LANGUAGE.format(names=names) if names else ""),
        lower=".lower()" if loaded.text.lowercase else "",
        features=_FEATURES if has_features else "",
        encode=f"({encode}) + features" if has_features else encode,
        decode=target.decode,
    )
    return source.files | target.files | {"example.py": (program + usage.code).encode()}


def _side(side: str, tokenizer: Tokenizer, has_tag: bool = False) -> _Side:
    # A subword tokenizer finds the language's tag in the text, and for the others it is a token by itself.
    text, tag = ("TAG + text", "[TAG] + ") if has_tag else ("text", "")
    if tokenizer.type == "word":
        return _Side(f"{tag}text.split()", '" ".join(tokens)')
    if tokenizer.type == "char":
        return _Side(f'{tag}list(unicodedata.normalize("NFD", text))', '"".join(tokens)')
    if tokenizer.type == "huggingface":
        encode = f"[{side}.id_to_token(id) for id in {side}.encode(text, add_special_tokens=False).ids]"
        decode = f"{side}.decode([{side}.token_to_id(token) for token in tokens], skip_special_tokens=False)"
        setup = _HUGGING_FACE.format(side=side)
        return _Side(encode, decode, "tokenizers", setup, {f"{side}.json": tokenizer.to_bytes()})
    setup = f'{side} = sentencepiece.SentencePieceProcessor(model_proto=(HERE / "{side}.spm").read_bytes())\n'
    if not isinstance(tokenizer, ImportedTokenizer):
        code = f"{side}.encode({text}, out_type=str)", f"{side}.decode(tokens)"
        return _Side(*code, "sentencepiece", setup, {f"{side}.spm": tokenizer.to_bytes()})
    encode = f"{tag}{side}.encode(text, out_type=str)"
    if isinstance(tokenizer, T5Tokenizer) and tokenizer.prefix:
        encode = f"{tokenizer.prefix_tokens!r} + {encode}"
    if isinstance(tokenizer, MarianTokenizer) and tokenizer.tags:
        tagged = f'[text.partition(" ")[0], *{side}.encode(text.partition(" ")[2], out_type=str)]'
        untagged = f"[{tokenizer.default_tag!r}, *{encode}]" if tokenizer.default_tag else encode
        encode = f'{tagged} if text.startswith(">>") else {untagged}'
    return _Side(encode, '"".join(tokens).replace("▁", " ")', "sentencepiece", setup, {f"{side}.spm": tokenizer.model})
