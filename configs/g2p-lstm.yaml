# Spelling to pronunciation: the recurrent half of the ensemble in docs/performance.md. `s2s fetch g2p-fre` brings the data.
# For another language, add --data, --valid-data and --output.
output: runs/g2p-fre-lstm
data:
  train: corpora/g2p-fre/fre_train.tsv
  valid: corpora/g2p-fre/fre_dev.tsv
model: {encoder: bilstm, decoder: lstm, encoder_layers: 2, decoder_layers: 1, dim: 192, dropout: 0.3}
train: {learning_rate: 0.008, batch_tokens: 1024, precision: bfloat16, r_drop: 1, max_epochs: 40}
