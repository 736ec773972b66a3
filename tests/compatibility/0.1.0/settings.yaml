# Configs that release 0.1.0 trains by. Together they have every key, every choice and every form of a value.
# The run's config.yaml must repeat all that is under `kept`. What is under `accepted` may come back otherwise.
# The files are those of tests/formats/v1-0.1.0, and those that test_settings.py writes.

every common key:
  kept:
    output: new
    task: translation
    seed: 7
    threads: 2
    device: cpu
    data.train: [{source: a.en, target: a.de, weight: 2, synthetic: false}, {path: a.tsv, weight: 0.5, synthetic: true}]
    data.valid: [{path: a.tsv, weight: 1, synthetic: false}]
    data.source_lang: en
    data.target_lang: de
    data.encoding: windows-1252
    data.lowercase: true
    data.max_length: 50
    data.drop_duplicates: true
    data.max_length_ratio: 3.5
    data.shuffle_block: 4
    data.tokenizer: {type: bpe, vocab_size: 290}
    model.preset: tiny
    model.encoder: transformer
    model.decoder: transformer
    model.encoder_layers: 1
    model.decoder_layers: 2
    model.dim: 8
    model.ffn_dim: 12
    model.heads: 2
    model.activation: gelu
    model.positions: sinusoidal
    model.dropout: 0.2
    model.input_dropout: 0.05
    train.batch_tokens: 40
    train.optimizer: adam
    train.learning_rate: 0.002
    train.betas: [0.8, 0.95]
    train.weight_decay: 0.01
    train.schedule: inverse_sqrt
    train.warmup_steps: 3
    train.schedule_start: 1
    train.precision: float32
    train.label_smoothing: 0.2
    train.r_drop: 0.5
    train.average_steps: 2
    train.clip_norm: 2.5
    train.clip_value: 3
    train.gradient_per: sentence
    train.max_steps: 2
    train.max_epochs: 3
    train.max_time: 1h30m
    train.patience: 4
    train.metric: chrf
    train.checkpoint_every: [10m, epoch, 2]
    train.keep_checkpoints: 2
    train.keep_every: 2h
    train.log_every: 1
  accepted:
    train.memory_limit: 64GB

an LSTM with word vectors:
  kept:
    data.tokenizer: {source: {type: word, vocab_size: 20, path: words.txt}, target: {type: word, vocab_size: 8}}
    model.preset: small
    model.encoder: bilstm
    model.decoder: lstm
    model.layer_norm: false
    model.coverage: false
    model.embedding_dim: 2
    model.source_embedding_dim: 2
    model.vectors: {source: a.vec, target: a.vec, freeze: true}
    train.batch_sentences: 4
    train.optimizer: sgd
    train.schedule: constant
    train.gradient_per: token
    train.metric: loss
    train.checkpoint_every: epoch
  accepted:
    data.train: {source: a.en, target: a.de}
    data.valid: a.tsv
    train.learning_rate: 1e-4
    train.max_time: 90s
    train.memory_limit: 64GiB

a word list:
  kept:
    data.columns: [1+3, 2]
    data.valid: none
    model.preset: base
    model.heads: 2
    model.activation: silu
    model.positions: rotary
    train.optimizer: muon
    train.schedule: cosine
    train.precision: bfloat16
    train.checkpoint_every: 5m
  accepted:
    data.train: [forms.tsv]
    data.tokenizer: char
    train.metric: accuracy

columns by name:
  kept:
    data.tokenizer: {type: unigram}
    model.preset: auto
    model.activation: gelu_tanh
    train.schedule: linear
    train.checkpoint_every: 1
  accepted:
    data.train: a.tsv
    data.columns: de,en
    train.keep_every: 2d

a tokenizer for each side:
  kept:
    data.tokenizer: {source: {type: bpe}, target: {type: unigram, path: transformer/model/tokenizer.model}}
    model.activation: relu
  accepted:
    train.metric: bleu

fine-tuning:
  kept:
    train.init_from: word-list
    train.extend_vocabulary: true
    model.dim: 12
    model.ffn_dim: 12
    model.heads: 2
  accepted:
    data.train: forms.tsv

a Transformer language model:
  kept:
    task: lm
    data.tokenizer: {type: char, path: language-model/model/symbols.json}
    model.positions: learned
    model.context: 8

a GRU language model:
  kept: {task: lm, model.decoder: gru, model.context: 8}

an RNN language model:
  kept: {task: lm, model.decoder: rnn, model.context: 8}
