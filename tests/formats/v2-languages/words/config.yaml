task: translation
output: words
seed: 1
device: cpu
threads: 1
data:
  source_lang: null
  target_lang: null
  encoding: utf-8
  columns: null
  train:
  - path: de.tsv
    weight: 1.0
    synthetic: false
    target_lang: de
  - path: fr.tsv
    weight: 1.0
    synthetic: false
    target_lang: fr
  valid: none
  lowercase: false
  max_length: 256
  tokenizer:
    type: char
    vocab_size: 21
  drop_duplicates: false
  max_length_ratio: null
  shuffle_block: null
  protections: auto
  augment: auto
model:
  type: null
  encoder: bilstm
  decoder: lstm
  encoder_layers: 1
  decoder_layers: 1
  dim: 16
  ffn_dim: 256
  heads: 4
  activation: relu
  positions: rotary
  norm: rms
  pre_norm: true
  bias: false
  layer_norm: true
  coverage: true
  embedding_dim: null
  source_embedding_dim: null
  members: 2
  preset: auto
  vectors:
    source: null
    target: null
    freeze: false
  context: 128
  dropout: 0.1
  input_dropout: null
train:
  batch_tokens: 256
  batch_sentences: null
  optimizer: muon
  learning_rate: 0.02
  betas:
  - 0.9
  - 0.98
  weight_decay: 0.1
  schedule: inverse_sqrt
  warmup_steps: 50
  schedule_start: 0
  precision: float32
  label_smoothing: 0.1
  r_drop: 0.0
  sampled_softmax: 0
  lexical_start: false
  average_steps: null
  max_steps: 600
  max_epochs: null
  max_time: null
  speed: null
  patience: null
  clip_norm: 1.0
  clip_value: null
  gradient_per: token
  checkpoint_every: 600
  keep_checkpoints: 5
  keep_every: null
  metric: loss
  log_every: 200
  memory_limit: null
  init_from: null
  extend_vocabulary: false
  freeze: []
