"""Reductions, softmax, losses and normalizations."""

import numpy as np

from tests.differential.harness import generator
from tests.differential.sample import Sample
from tests.differential.shapes import any_sign, some_axes, with_free_axes

REDUCTIONS = ("Sum", "Prod", "Mean", "Min", "Max", "L1", "L2", "SumSquare", "LogSum", "LogSumExp")


def _reduce(sample: Sample, name: str, values: str, axes: list[int] | None) -> str:
    keepdims = sample.pick(None, 0, 1)
    if sample.opsets[""] < (13 if name == "Sum" else 18):
        return sample.node(f"Reduce{name}", values, axes=axes, keepdims=keepdims)
    return sample.node(f"Reduce{name}", values, sample.constant(axes) if axes else "", keepdims=keepdims)


@generator
def reduce_floats(sample: Sample) -> None:
    sample.opsets[""] = sample.pick(11, 13, 18, 21)
    shape = with_free_axes(sample, sample.shape(sample.integer(1, 4)))
    values = sample.input(shape, sample.pick(np.float32, np.float32, np.float16), 0.1, 1.5)
    for name in REDUCTIONS:
        sample.output(_reduce(sample, name, values, sample.pick(None, *[some_axes(sample, len(shape))] * 3)))


@generator
def reduce_integers(sample: Sample) -> None:
    shape = with_free_axes(sample, sample.shape(sample.integer(1, 3)))
    values = sample.input(shape, sample.pick(np.int32, np.int64), -50, 50)
    for name in ("Sum", "Mean", "Min", "Max", "L1", "L2", "SumSquare"):
        sample.output(_reduce(sample, name, values, some_axes(sample, len(shape))))


@generator
def reduce_nothing(sample: Sample) -> None:
    """An empty axis, and an empty list of axes."""
    sample.reference = "onnx"
    values = sample.input([2, sample.pick(0, sample.free(0, 3)), 3], low=0.1)
    for name in ("Sum", "Prod", "Min", "Max", "L1", "L2", "SumSquare"):
        sample.output(_reduce(sample, name, values, sample.pick([1], [0, 1], [1, 2])))
    sample.output(sample.node("ReduceSum", values, sample.constant([], np.int64), noop_with_empty_axes=1))


@generator
def positions_of_ties(sample: Sample) -> None:
    shape = with_free_axes(sample, sample.shape(sample.integer(1, 3), high=9))
    dtype = sample.pick(np.float32, np.float64, np.int32)
    values = sample.input(shape, dtype, values=lambda sizes: sample.rng.integers(0, 3, sizes))
    for name in ("ArgMin", "ArgMax"):
        axis, flags = some_axes(sample, len(shape))[0], sample.shape(2, 0, 1)
        sample.output(sample.node(name, values, axis=axis, keepdims=flags[0], select_last_index=flags[1]))


@generator
def softmax(sample: Sample) -> None:
    sample.opsets[""] = sample.pick(11, 13)
    shape = with_free_axes(sample, sample.shape(sample.integer(2, 4), high=7))
    centre = sample.pick(0, 0, 1000, -1000)
    values = sample.input(shape, low=centre - 4, high=centre + 4)
    for name in ("Softmax", "LogSoftmax", "Hardmax"):
        sample.output(sample.node(name, values, axis=sample.pick(None, some_axes(sample, len(shape))[0])))


@generator
def losses(sample: Sample) -> None:
    classes, (batch, *rest) = (
        sample.integer(2, 5),
        with_free_axes(sample, sample.shape(sample.integer(1, 3), 2)),
    )
    ignored = sample.pick(None, -1, 7)

    def labels(shape: list[int]) -> np.ndarray:
        drawn = sample.rng.integers(0, classes, shape)
        drawn.flat[0] = ignored or 0
        return drawn

    inputs = [
        sample.input([batch, classes, *rest]),
        sample.input([batch, *rest], np.int64, values=labels),
        *([sample.operand([classes], low=0.5)] if sample.chance() else []),
    ]
    attributes = {"reduction": sample.pick(None, "none", "sum", "mean"), "ignore_index": ignored}
    sample.output(sample.node("NegativeLogLikelihoodLoss", *inputs, **attributes))
    sample.output(*sample.nodes(2, "SoftmaxCrossEntropyLoss", *inputs, **attributes))


@generator
def channel_normalizations(sample: Sample) -> None:
    groups = sample.integer(1, 3)
    channels = groups * sample.integer(1, 3)
    batch, *space = with_free_axes(sample, [sample.integer(1, 3), *sample.shape(sample.integer(1, 3), 3)])
    values = sample.input([batch, channels, *space])
    scale, bias, mean = (sample.operand([channels]) for _ in range(3))
    variance, epsilon = sample.operand([channels], low=0.1), sample.pick(None, 0.1)
    sample.output(
        sample.node("BatchNormalization", values, scale, bias, mean, variance, epsilon=epsilon),
        sample.node("InstanceNormalization", values, scale, bias, epsilon=epsilon),
    )
    if len(space) == 2:
        sample.output(
            sample.node("LRN", values, size=sample.pick(1, 3, 5), alpha=0.3, beta=sample.pick(None, 0.5))
        )


@generator
def group_normalization(sample: Sample) -> None:
    groups = sample.integer(1, 3)
    channels = groups * sample.integer(1, 3)
    values = sample.input([sample.integer(1, 3), channels, *sample.shape(sample.integer(1, 2), 3)])
    scale, bias = sample.operand([channels]), sample.operand([channels])
    sample.output(sample.node("GroupNormalization", values, scale, bias, num_groups=groups, epsilon=0.01))


@generator
def layer_normalizations(sample: Sample) -> None:
    sample.opsets[""] = 23
    shape = sample.shape(sample.integer(1, 4), 3)
    first = sample.integer(0, len(shape) - 1)
    dtype, axis = sample.pick(np.float32, np.float32, np.float16), any_sign(sample, first, len(shape))
    values = sample.input([*with_free_axes(sample, shape[:first]), *shape[first:]], dtype)
    scale, bias = sample.operand(shape[first:], dtype), sample.pick("", sample.operand(shape[first:], dtype))
    sample.output(*sample.nodes(sample.integer(1, 3), "LayerNormalization", values, scale, bias, axis=axis))
    sample.output(sample.node("RMSNormalization", values, scale, axis=axis, epsilon=sample.pick(None, 0.1)))


@generator
def other_normalizations(sample: Sample) -> None:
    values = sample.input(with_free_axes(sample, sample.shape(4, 3)))
    sample.output(
        sample.node("LpNormalization", values, axis=some_axes(sample, 4)[0], p=sample.pick(None, 1, 2)),
        sample.node("MeanVarianceNormalization", values, axes=sample.pick(None, [1, 2], [0, 1, 2, 3])),
    )


@generator
def ngram_counts(sample: Sample) -> None:
    pool = [sample.rng.permutation(3**length)[: sample.integer(1, 3)] for length in (1, 2, 3)]
    tokens = [
        [int(code) // 3**place % 3 for code in codes for place in range(at + 1)]
        for at, codes in enumerate(pool)
    ]
    count, shortest = sum(map(len, pool)), sample.integer(1, 3)
    values = sample.input(with_free_axes(sample, sample.pick([12], [2, 9], [1, 2])), np.int64, 0, 2)
    attributes = {
        "pool_int64s": [token for group in tokens for token in group],
        "ngram_counts": [0, len(tokens[0]), len(tokens[0]) + len(tokens[1])],
        "ngram_indexes": sample.rng.permutation(count).tolist(),
        "weights": sample.pick(None, sample.array([count]).tolist()),
        "min_gram_length": shortest,
        "max_gram_length": sample.integer(shortest, 3),
        "max_skip_count": sample.integer(0, 3),
    }
    sample.output(
        sample.node("TfIdfVectorizer", values, mode=sample.pick("TF", "IDF", "TFIDF"), **attributes)
    )
