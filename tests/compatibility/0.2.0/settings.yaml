# Configs that release 0.2.0 trains by, with the keys and choices that 0.1.0 lacks. They have the form of that release's.

every new common key:
  kept:
    data.tokenizer: {type: bpe, vocab_size: 290}
    data.protections: auto
    model.type: null
    model.head_dim: 4
    model.positions: relative
    model.norm: layer
    model.pre_norm: false
    model.bias: true
    model.members: 2
    train.embedding_decay: 0.5
    train.sampled_softmax: 20
    train.lexical_start: true
    train.speed: 50
    train.max_time: 5m
  accepted:
    data.augment: none

made-up examples:
  kept:
    data.columns: [1+3, 2]
    data.augment: {made_up: 0.5, stand_ins: false}
    data.protections: none
  accepted:
    data.train: forms.tsv

a language for each corpus:
  kept:
    data.train: [{path: a.tsv, source_lang: en, target_lang: de}, {source: a.en, target: a.de, source_lang: en, target_lang: nl}]
    data.valid: [{path: a.tsv, source_lang: en, target_lang: de}]

pairs in the config:
  kept: {}
  accepted:
    data.train: {pairs: [[one, eins], [two, zwei]]}

low-rank updates with frozen weights:
  kept:
    train.init_from: transformer
    train.lora_rank: 2
    train.freeze: [encoder.*]
    model.dim: 12
    model.ffn_dim: 12
    model.heads: 2

a T5 with a task of its own:
  kept:
    train.init_from: t5
    data.task_prefix: "summarize:"
    model.ffn_dim: 32
