"""What goes into an export beside the model: the tokenizer files, and a short program that uses it."""

from typing import NamedTuple

from seq2seq.data.tokenizers.base import Tokenizer
from seq2seq.data.tokenizers.marian import MarianTokenizer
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


class _Side(NamedTuple):
    """Python source, and the file that it opens."""

    encode: str
    decode: str
    library: str = ""
    setup: str = ""
    files: dict[str, bytes] = {}  # noqa: RUF012


def files(loaded: LoadedModel) -> dict[str, bytes]:
    context, sides = loaded.network.config.context, loaded.tokenizers
    source, target = _side("source", sides.source), _side("target", sides.target)
    purpose = "Continues standard input greedily." if context else "Translates the lines of standard input."
    program = _HEAD.format(
        purpose=purpose,
        imports="".join(f"import {name}\n" for name in sorted({source.library, target.library} - {""})),
        setup=source.setup + target.setup,
        lower=".lower()" * loaded.text.lowercase,
        features=_FEATURES * bool(loaded.text.columns),
        encode=source.encode + " + features" * bool(loaded.text.columns),
        decode=target.decode,
    )
    program += _CONTINUE.format(length=min(context // 2, 100)) if context else _TRANSLATE
    return source.files | target.files | {"example.py": program.encode()}


def _side(side: str, tokenizer: Tokenizer) -> _Side:
    if tokenizer.type == "word":
        return _Side("text.split()", '" ".join(tokens)')
    if tokenizer.type == "char":
        return _Side('list(unicodedata.normalize("NFD", text))', '"".join(tokens)')
    if tokenizer.type == "huggingface":
        encode = f"[{side}.id_to_token(id) for id in {side}.encode(text, add_special_tokens=False).ids]"
        decode = f"{side}.decode([{side}.token_to_id(token) for token in tokens], skip_special_tokens=False)"
        setup = _HUGGING_FACE.format(side=side)
        return _Side(encode, decode, "tokenizers", setup, {f"{side}.json": tokenizer.to_bytes()})
    setup = f'{side} = sentencepiece.SentencePieceProcessor(model_proto=(HERE / "{side}.spm").read_bytes())\n'
    if not isinstance(tokenizer, MarianTokenizer):
        code = f"{side}.encode(text, out_type=str)", f"{side}.decode(tokens)"
        return _Side(*code, "sentencepiece", setup, {f"{side}.spm": tokenizer.to_bytes()})
    encode = f"{side}.encode(text, out_type=str)"
    if tokenizer.tags:
        tagged = f'[text.partition(" ")[0], *{side}.encode(text.partition(" ")[2], out_type=str)]'
        untagged = f"[{tokenizer.default_tag!r}, *{encode}]" if tokenizer.default_tag else encode
        encode = f'{tagged} if text.startswith(">>") else {untagged}'
    return _Side(encode, '"".join(tokens).replace("▁", " ")', "sentencepiece", setup, {f"{side}.spm": tokenizer.model})
