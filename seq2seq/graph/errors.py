"""How the checks of a graph report a fault, and the refusals that several readers share."""

_ONLY_GRAPHDEF = "Only a plain GraphDef can be read: write one with tf.io.write_graph."
SAVED_MODEL = f"This is a TensorFlow SavedModel. {_ONLY_GRAPHDEF}"
META_GRAPH = f"This is a TensorFlow MetaGraph, as in a .meta file. {_ONLY_GRAPHDEF}"


class InvalidArgumentError(ValueError):
    """A value, an attribute or an input does not suit the node that it is meant for.

    The message is a clause, such as "its step is zero". The caller that knows the node completes the sentence and
    raises an InputError. No other error is reported in that way, because any other error is a bug in s2s.
    """
