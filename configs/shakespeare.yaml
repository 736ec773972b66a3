# A Transformer over characters. `s2s fetch tinyshakespeare` brings the text, and
# docs/performance.md says how to split it.
task: lm
output: runs/shakespeare-transformer
data:
  train: corpora/tinyshakespeare/train.txt
  valid: corpora/tinyshakespeare/valid.txt
  tokenizer: char
model: {decoder_layers: 4, dim: 128, ffn_dim: 384, context: 128, dropout: 0.05}
train: {learning_rate: 0.008, batch_tokens: 2048, precision: bfloat16, max_epochs: 4, max_time: 10m}
