"""Tensors, operations on them, and their gradients. docs/python.md has examples."""

from seq2seq.autodiff.arithmetic import (
    absolute,
    add,
    divide,
    exp,
    log,
    matmul,
    maximum,
    multiply,
    negative,
    power,
    relu,
    sigmoid,
    sqrt,
    subtract,
    tanh,
    where,
)
from seq2seq.autodiff.attend import attention, self_attention
from seq2seq.autodiff.convolution import conv2d
from seq2seq.autodiff.layers import dropout, embedding, gelu, layer_norm, linear, rms_norm, silu
from seq2seq.autodiff.loss import linear_cross_entropy
from seq2seq.autodiff.reductions import log_softmax, max, mean, softmax, sum
from seq2seq.autodiff.scatter import scatter_add
from seq2seq.autodiff.shapes import concatenate, reshape, stack, transpose
from seq2seq.autodiff.tape import Tape
from seq2seq.autodiff.tensor import Tensor, Variable

__all__ = [
    "Tape",
    "Tensor",
    "Variable",
    "absolute",
    "add",
    "attention",
    "concatenate",
    "conv2d",
    "divide",
    "dropout",
    "embedding",
    "exp",
    "gelu",
    "layer_norm",
    "linear",
    "linear_cross_entropy",
    "log",
    "log_softmax",
    "matmul",
    "max",
    "maximum",
    "mean",
    "multiply",
    "negative",
    "power",
    "relu",
    "reshape",
    "rms_norm",
    "scatter_add",
    "self_attention",
    "sigmoid",
    "silu",
    "softmax",
    "sqrt",
    "stack",
    "subtract",
    "sum",
    "tanh",
    "transpose",
    "where",
]
