task: translation
output: adapted
seed: 1
device: cpu
threads: 1
data:
  source_lang: en
  target_lang: de
  encoding: utf-8
  columns: null
  train:
  - path: pairs.tsv
    weight: 1.0
    synthetic: false
  valid: null
  lowercase: false
  max_length: 256
  tokenizer:
    type: bpe
    source:
      type: unigram
      vocab_size: 71
    target:
      type: unigram
      vocab_size: 71
  drop_duplicates: false
  max_length_ratio: null
  shuffle_block: null
  task_prefix: null
  protections: auto
  augment: auto
model:
  type: null
  encoder: transformer
  decoder: transformer
  encoder_layers: 1
  decoder_layers: 1
  dim: 8
  ffn_dim: 32
  heads: 2
  head_dim: 4
  activation: relu
  positions: relative
  norm: rms
  pre_norm: true
  bias: false
  layer_norm: false
  coverage: false
  embedding_dim: null
  source_embedding_dim: null
  members: 1
  preset: auto
  vectors:
    source: null
    target: null
    freeze: false
  context: 128
  dropout: 0.1
  input_dropout: null
train:
  batch_tokens: 128
  batch_sentences: null
  optimizer: adam
  learning_rate: 0.01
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
  metric: chrf
  log_every: 200
  memory_limit: null
  init_from: parent
  extend_vocabulary: true
  lora_rank: 2
  freeze: []
