"""Kernels over rows of logits: the losses, the mean of an ensemble, and the best tokens for a search."""

import numpy as np

from seq2seq.kernels.reference.arrays import Array, Ids


class SoftmaxKernels:
    def cross_entropy(self, logits: Array, targets: Ids, smoothing: float, gradient: bool, losses: Array) -> None:
        """Write each row's label-smoothed loss. If `gradient`, also replace the logits by their gradient."""
        chosen = np.arange(len(logits)), targets
        log_probs = log_softmax(logits)
        losses[:] = -(1 - smoothing) * log_probs[chosen] - smoothing * log_probs.mean(1)
        if gradient:
            np.exp(log_probs, out=logits)
            logits -= smoothing / logits.shape[1]
            logits[chosen] -= 1 - smoothing

    def paired_cross_entropy(self, logits: Array, targets: Ids, smoothing: float, r_drop: float, losses: Array) -> None:
        """Run `cross_entropy` with its gradient on rows that come in pairs, and add the R-Drop term.

        For a pair's distributions p and q, r_drop * (KL(p, q) + KL(q, p)) is added to the first row's loss.
        """
        log_probs = log_softmax(logits)
        p, q = np.exp(log_probs[::2]), np.exp(log_probs[1::2])
        log_ratios = log_probs[::2] - log_probs[1::2]
        mean_p, mean_q = (p * log_ratios).sum(1, keepdims=True), (q * log_ratios).sum(1, keepdims=True)
        self.cross_entropy(logits, targets, smoothing, True, losses)
        losses[::2] += r_drop * (mean_p - mean_q)[:, 0]
        logits[::2] += r_drop * (p * (log_ratios - mean_p) + p - q)
        logits[1::2] += r_drop * (q * (mean_q - log_ratios) + q - p)

    def add_softmax(self, logits: Array, total: Array) -> None:
        exps = np.exp(logits - logits.max(1, keepdims=True))
        total += exps / exps.sum(1, keepdims=True)

    def log(self, x: Array) -> None:
        """Replace each element, which must be positive, by its logarithm."""
        np.log(x, out=x)

    def top_tokens(
        self, logits: Array, masks: Array, mask_of_row: Ids, log_probs: Array, tokens: Ids, normalizers: Array
    ) -> None:
        """Write each row's likeliest tokens and their log-probabilities, best first.

        Row r may only choose the tokens at which masks[mask_of_row[r]] is 0 rather than -inf. If too few are allowed,
        the remaining ranks get token 0 and -inf. A log-probability is the logit minus the row's normalizer, which is
        taken over all tokens, masked or not. Every array but `logits` is on the host.
        """
        scores = log_softmax(logits)
        normalizers[:] = logits.max(1) - scores.max(1)
        scores += masks[mask_of_row]
        k = min(tokens.shape[1], scores.shape[1])
        best = np.sort(np.argpartition(-scores, k - 1, axis=1)[:, :k], axis=1)
        order = np.argsort(-np.take_along_axis(scores, best, 1), axis=1, kind="stable")  # ties: the lower token first
        best = np.take_along_axis(best, order, 1)
        log_probs[:, k:] = -np.inf
        log_probs[:, :k], tokens[:, :k] = np.take_along_axis(scores, best, 1), best
        tokens[log_probs == -np.inf] = 0


def log_softmax(x: Array) -> Array:
    shifted: Array = x - x.max(-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(-1, keepdims=True))
    return shifted
