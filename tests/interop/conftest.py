"""Small models with random weights, as `transformers` builds and saves them."""

import io
import json

import pytest
import safetensors.numpy
import sentencepiece

from helpers import needs, toy_pairs

SOURCES, TARGETS = map(list, zip(*toy_pairs(200), strict=True))


def shaken(model):
    """With biases and gains away from zero and one, where a mistake in them would not show."""
    torch = needs("torch")
    torch.manual_seed(0)
    for name, tensor in model.state_dict().items():
        if "embed_positions" not in name:
            tensor += 0.1 * torch.randn_like(tensor)
    return model.eval()


@pytest.fixture(scope="session")
def gpt2(tmp_path_factory):
    """The folder, the model and the tokenizer."""
    transformers, folder = needs("transformers"), tmp_path_factory.mktemp("gpt2")
    tokenizer = needs("tokenizers").ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(TARGETS, 280, special_tokens=["<|endoftext|>"], show_progress=False)
    tokenizer.save(str(folder / "tokenizer.json"))
    sizes = {"n_positions": 64, "n_embd": 24, "n_layer": 2, "n_head": 3, "bos_token_id": 0, "eos_token_id": 0}
    model = shaken(
        transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=tokenizer.get_vocab_size(), **sizes))
    )
    model.save_pretrained(folder)
    return folder, model, tokenizer


@pytest.fixture(scope="session", params=["as OPUS-MT", "two vocabularies"])
def marian(tmp_path_factory, request):
    """The folder, the model and the tokenizer."""
    transformers, folder, pieces = needs("transformers"), tmp_path_factory.mktemp("marian"), []
    for side, texts in (("source", SOURCES), ("target", TARGETS)):
        proto = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts), model_writer=proto, vocab_size=30, hard_vocab_limit=False, minloglevel=2
        )
        (folder / f"{side}.spm").write_bytes(proto.getvalue())
        processor = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
        pieces.append(processor.id_to_piece(list(range(3, len(processor)))))
    joint = request.param == "as OPUS-MT"
    lists = {"vocab": [">>deu<<", ">>nld<<", *pieces[0], *pieces[1]]} | ({} if joint else {"target_vocab": pieces[1]})
    sizes = []
    for name, tokens in lists.items():
        tokens = (
            ["</s>", "<unk>", *dict.fromkeys(tokens), "<pad>"]
            if joint
            else ["</s>", "<unk>", "<pad>", *dict.fromkeys(tokens)]
        )
        (folder / f"{name}.json").write_text(json.dumps({token: id for id, token in enumerate(tokens)}))
        sizes.append(len(tokens))
    pad = sizes[0] - 1 if joint else 2
    config = transformers.MarianConfig(
        vocab_size=sizes[0],
        decoder_vocab_size=sizes[-1],
        share_encoder_decoder_embeddings=joint,
        d_model=24,
        **{
            f"{stack}_{key}": n
            for stack in ("encoder", "decoder")
            for key, n in (("layers", 2), ("ffn_dim", 40), ("attention_heads", 3))
        },
        **({"activation_function": "swish", "scale_embedding": True} if joint else {}),
        pad_token_id=pad,
        decoder_start_token_id=pad,
    )
    model = shaken(transformers.MarianMTModel(config))
    model.save_pretrained(folder)
    names = [str(folder / name) for name in ("source.spm", "target.spm", *(f"{name}.json" for name in lists))]
    return folder, model, transformers.MarianTokenizer(*names, separate_vocabs=not joint)


@pytest.fixture(scope="session", params=["original", "flan"])
def t5(tmp_path_factory, request):
    """The folder and the model. Its distances are so short that a toy sentence reaches every bucket."""
    transformers, folder, proto = needs("transformers"), tmp_path_factory.mktemp("t5"), io.BytesIO()
    texts = [*SOURCES, *TARGETS, "translate English to German French: summarize 0123456789"]
    reserved = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=proto,
        vocab_size=60,
        hard_vocab_limit=False,
        character_coverage=1.0,
        minloglevel=2,
        **reserved,
    )
    (folder / "spiece.model").write_bytes(proto.getvalue())
    is_flan = request.param == "flan"
    config = transformers.T5Config(
        vocab_size=len(sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())) + 104,
        d_model=24,
        d_kv=8,
        d_ff=40,
        num_layers=2,
        num_heads=3,
        dropout_rate=0.0,
        relative_attention_num_buckets=8,
        relative_attention_max_distance=6,
        decoder_start_token_id=0,
        task_specific_params={"translation_en_to_de": {"prefix": "translate English to German: "}},
    )
    if is_flan:
        changes = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "num_heads": 5}
        derived = ("dense_act_fn", "is_gated_act", "scale_decoder_outputs")
        config = transformers.T5Config(**{k: v for k, v in config.to_dict().items() if k not in derived} | changes)
    model = transformers.T5ForConditionalGeneration(config)
    if is_flan:
        model.lm_head.weight = needs("torch").nn.Parameter(0.2 * model.shared.weight.detach().flip(0))
    shaken(model).config.save_pretrained(folder)
    weights = {name: weight.detach().numpy() for name, weight in model.named_parameters()}
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    return folder, model
