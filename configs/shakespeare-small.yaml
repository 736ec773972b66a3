# The budget of nanoGPT's recipe for CPUs. `s2s fetch tinyshakespeare` brings the text, and
# docs/performance.md says how to split it.
task: lm
output: runs/shakespeare-small
data:
  train: corpora/tinyshakespeare/train.txt
  valid: corpora/tinyshakespeare/valid.txt
  tokenizer: char
model: {decoder_layers: 4, dim: 128, ffn_dim: 512, heads: 4, context: 64, dropout: 0}
train: {learning_rate: 0.006, batch_sentences: 12, max_steps: 2000}
