"""A model whose three parts are all its own. It uses every public name of seq2seq.nn, and is never to be changed."""

import numpy as np

import seq2seq
from seq2seq import autodiff, nn


class Encoder(nn.Module):
    def __init__(self, config):
        self.places = nn.Embedding(config.reach, config.dim)
        self.distances = nn.Parameter(2 * config.reach + 1, config.heads, std=0.1)
        self.layers = {
            "attention": nn.SelfAttention(config.dim, config.heads, rotary=True, head_dim=6, scale=0.3),
            "rest": (nn.Norm(config.dim, "layer"), nn.FeedForward(config.dim, config.ffn_dim, "gelu")),
        }
        self.reach = config.reach

    def __call__(self, x, offsets, dropout):
        x = x + self.places(np.minimum(offsets.positions, self.reach - 1), offsets.positions)
        x = dropout(self.layers["attention"](x, offsets, position_bias=self.distances), residual=x)
        norm, feed_forward = self.layers["rest"]
        return dropout(feed_forward(norm(x)), residual=x)


class State:
    def __init__(self, memory, sentences, dim):
        self.memory, self.total = memory, np.zeros((sentences, dim), np.float32)

    def select(self, rows):
        self.total = self.total[rows]


class Decoder(nn.Module):
    """Each token sees the sum of the embeddings up to it, and attends to the source from there."""

    def __init__(self, config):
        self.mix = nn.Linear(2 * config.dim, config.dim)
        self.attention = nn.CrossAttention(config.dim, config.heads, bias=True, head_dim=4, scale=1.0)
        self.norm = nn.Norm(config.dim)

    def start(self, source: nn.EncodedSource):
        return State(self.attention.start(source), len(source.offsets.lengths), source.states.shape[1])

    def __call__(self, x, offsets: nn.Offsets, state, dropout):
        sentence = np.repeat(offsets.bounds[:-1], offsets.lengths)
        up_to = np.tril(sentence[:, None] == sentence).astype(np.float32)
        return self.attend(x, up_to @ x, offsets, state, dropout)

    def step(self, x, offsets, state):
        total = x + state.total
        state.total = total.numpy()
        return self.attend(x, total, offsets, state, nn.Dropout())

    def attend(self, x, total, offsets, state, dropout):
        x = autodiff.tanh(self.mix(autodiff.concatenate([x, total], 1)))
        output, _ = self.attention.with_weights(x, offsets, state.memory)
        return self.norm(dropout(output, residual=x))


class Head(nn.OutputHead):
    """The tokens that the source has get a learned bonus."""

    def __init__(self, head, config):
        self.head, self.bonus, self.vocab_size = head, nn.Parameter(1, fill=0.1), config.vocab_size

    def __call__(self, hidden, offsets, source):
        is_token = np.arange(source.offsets.longest) < source.offsets.lengths[:, None]
        ids, is_token = (np.repeat(one, offsets.lengths, 0) for one in (source.padded_ids, is_token))
        return self.head(hidden, offsets, source) + autodiff.scatter_add(self.bonus * is_token, ids, self.vocab_size)


@seq2seq.register_model("own-parts")
class OwnParts(nn.EncoderDecoder):
    class Config(nn.ModelConfig):
        reach: int = 4
        ffn_dim: int = 10

    def __init__(self, config):
        super().__init__(config)
        self.encoder, self.decoder, self.head = Encoder(config), Decoder(config), Head(self.head, config)
