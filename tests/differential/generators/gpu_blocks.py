"""Models for the kernels in which the threads of a block, or the blocks of a team, work together."""

from collections.abc import Callable

import numpy as np

from tests.conformance.cases import Tolerance
from tests.differential.harness import generator
from tests.differential.sample import Sample


def _any_gpu(sample: Sample) -> None:
    """Orin has no clusters, so its teams meet in global memory."""
    sample.options += sample.pick([], ["--target", "orin"])


def _weights(sample: Sample, shape: list[int], terms: int) -> str:
    return sample.constant(sample.array(shape, low=-(terms**-0.5), high=terms**-0.5))


def _attend(
    sample: Sample, query: str, key: str, value: str, mask: str = "", is_guarded: bool = False
) -> str:
    scores = sample.node("MatMul", query, sample.node("Transpose", key, perm=[0, 2, 1]))
    scores = sample.node("Mul", scores, sample.constant(0.3))
    weights = sample.node("Softmax", sample.node("Add", scores, mask) if mask else scores)
    if is_guarded:
        weights = sample.node("Where", sample.node("IsNaN", weights), sample.constant(0.0), weights)
    return sample.node("MatMul", weights, value)


@generator
def masked_attention(sample: Sample) -> None:
    """Some queries see no key, or a NaN."""
    depth, width = sample.pick((16, 16), (5, 20), (64, 64), (128, 90))
    queries, keys = sample.free(1, 9, 150), sample.free(300, 2, 131)

    def mask(shape: list[int]) -> np.ndarray:
        values = np.where(sample.rng.random(shape) < 0.3, -np.inf, 0)
        values[1::7] = -np.inf
        values[3::11, 0] = np.nan
        return values

    sides = [sample.input([3, *shape]) for shape in ([queries, depth], [keys, depth], [keys, width])]
    sample.output(_attend(sample, *sides, sample.input([queries, keys], values=mask), sample.chance()))


@generator
def attention_in_halves(sample: Sample) -> None:
    """With whole queries and keys, only the weights and the values are rounded."""
    sample.options += ["--precision", "fp16"]
    sample.tolerance = Tolerance(of_largest=2e-3)
    depth, width = sample.pick((16, 16), (5, 20), (24, 7), (64, 64), (128, 90))
    queries, keys = sample.free(150, 33, 200), sample.free(300, 1031, 70)

    def whole(shape: list[int]) -> np.ndarray:
        return sample.array(shape, np.int8, -1, 1)

    def mask(shape: list[int]) -> np.ndarray:
        values = np.where(sample.rng.random(shape) < 0.3, -np.inf, 0)
        values[1::7] = -np.inf
        return values

    sides = [sample.input([3, count, depth], values=whole) for count in (queries, keys)]
    sides.append(sample.input([3, keys, width]))
    sample.output(_attend(sample, *sides, sample.input([queries, keys], values=mask), sample.chance()))


@generator
def attention_as_an_operator(sample: Sample) -> None:
    """A query that sees no key gives 0."""
    sample.opsets[""] = 23
    queries, keys = sample.free(2, 100), sample.free(9, 200)

    def mask(shape: list[int]) -> np.ndarray:
        return np.asarray((sample.rng.random(shape) < 0.6) & (np.arange(shape[0])[:, None] % 5 != 1))

    def attend(query: np.ndarray, key: np.ndarray, value: np.ndarray, seen: np.ndarray) -> list[np.ndarray]:
        powers = np.exp(query.astype(np.float64) @ key.swapaxes(2, 3) / np.sqrt(24)) * seen
        return [(powers / np.maximum(powers.sum(3, keepdims=True), 1e-300) @ value).astype(np.float32)]

    sides = [sample.input([1, heads, count, 24]) for heads, count in ((4, queries), (1, keys), (1, keys))]
    sample.formula = attend
    sample.output(sample.node("Attention", *sides, sample.input([queries, keys], np.bool_, values=mask)))


@generator
def attention_with_a_cache(sample: Sample) -> None:
    depth = sample.pick(8, 32, 44)
    tokens, past = sample.pick(1, sample.free(1, 3, 140)), sample.pick(70, sample.free(129, 0, 70))
    query = sample.input([2, tokens, depth])
    key, value = (
        sample.node("Concat", sample.input([2, past, depth]), sample.input([2, tokens, depth]), axis=1)
        for _ in range(2)
    )
    sample.output(_attend(sample, query, key, value), *sample.pick([], [key, value]))


@generator
def selections(sample: Sample) -> None:
    """With many ties."""
    count, wanted = sample.pick((17, 3), (512, 512), (513, 40), (3001, 512), (1500, 513), (777, 777))
    dtype, spread = sample.pick(np.float32, np.int64, np.float64), sample.pick(3, 500, 2**22)
    x = sample.input(
        [sample.free(1, 3), sample.pick(count, sample.free(count, count + 300))],
        dtype,
        values=lambda shape: sample.array(shape, np.int64, -spread, spread),
    )
    sample.output(*sample.nodes(2, "TopK", x, sample.constant([wanted]), largest=sample.integer(0, 1)))


@generator
def scatters_of_rows(sample: Sample) -> None:
    """The updates of one row may be more than a block queues at once."""
    rows, updates, columns = sample.pick(1, 50, 700), sample.free(20, 0, 8300), sample.pick(8, 32, 45)
    dtype = sample.pick(np.float32, np.int32)
    data, values = (
        sample.input([count, columns], dtype, values=lambda shape: sample.array(shape, np.int8, -9, 9))
        for count in (rows, updates)
    )
    targets = sample.input([updates, 1], np.int64, -rows, rows - 1)
    reduction = sample.pick("add", "max")
    combine = np.add if reduction == "add" else np.maximum

    def scattered(first: np.ndarray, new: np.ndarray, places: np.ndarray) -> list[np.ndarray]:
        result = first.copy()
        combine.at(result, places[:, 0], new)
        return [result]

    sample.formula = scattered
    sample.output(sample.node("ScatterND", data, targets, values, reduction=reduction))


@generator
def heavy_perceptrons(sample: Sample) -> None:
    _any_gpu(sample)
    widths = sample.pick([70, 300, 203, 5], [130, 130, 401], [33, 90, 33], [256, 512, 256, 256])
    x = first = sample.input([sample.pick(1, 3, 20, sample.free(1, 17, 2, 1, 17)), widths[0]])
    for depth, columns in zip(widths, widths[1:]):
        x = sample.node("MatMul", sample.node("Tanh", x), _weights(sample, [depth, columns], depth))
        x = sample.node("Add", x, _weights(sample, [columns], 4))
    # A second kernel keeps a host's call from having one of its own.
    sample.output(x, sample.node("ReduceMax", first))


@generator
def perceptrons_of_one_row(sample: Sample) -> None:
    """A host's call has a kernel of its own, which keeps the weights in a block or a cluster."""
    _any_gpu(sample)
    widths = sample.pick([70, 300, 203, 5], [130, 130, 401], [64, 96, 33], [96, 512, 256, 128, 29])
    x = sample.input([1, widths[0]])
    for depth, columns in zip(widths, widths[1:]):
        x = sample.node("MatMul", sample.node("Tanh", x), _weights(sample, [depth, columns], depth))
    sample.output(x)


@generator
def wide_cells(sample: Sample) -> None:
    _any_gpu(sample)
    operator, gates = sample.pick(("GRU", 3), ("LSTM", 4))
    hidden, batch = sample.pick(50, 128, 203, 270), sample.pick(1, 5, sample.free(1, 19))
    weights = [_weights(sample, [1, gates * hidden, depth], depth) for depth in (3, hidden)]
    resets_late = sample.integer(0, 1) if operator == "GRU" else None
    x = sample.input([sample.free(5, 2), batch, 3])
    sample.output(
        *sample.nodes(2, operator, x, *weights, hidden_size=hidden, linear_before_reset=resets_late)
    )


@generator
def byte_tiles(sample: Sample) -> None:
    channels, columns = sample.pick((3, 8), (16, 40), (64, 128), (100, 17))
    x = sample.input([1, channels, sample.free(2, 45), 40], np.uint8, 0, 255)
    weights = sample.constant(sample.array([columns, channels, 3, 3], np.uint8, 0, 255))
    zero = sample.operand([], np.uint8, 0, 255)
    sample.output(sample.node("ConvInteger", x, weights, zero, sample.constant(128, np.uint8), pads=[1] * 4))


def _positive_product(
    sample: Sample, rows: Callable[[list[int]], np.ndarray], scale: float
) -> tuple[str, np.ndarray]:
    """No sum cancels, so each is accurate relative to itself. One product of TF32 would err by 1e-4."""
    depth, columns = sample.pick((13, 70), (40, 130), (131, 16), (801, 40), (68, 530), (516, 70))
    weights = sample.array([depth, columns], low=scale / 10, high=scale)
    x = sample.input([sample.free(3, 70, 600, 1700), depth], values=rows)
    sample.tolerance = Tolerance(relative=3e-6, of_largest=0)
    return sample.node("MatMul", x, sample.constant(weights)), weights.astype(np.float64)


@generator
def products_of_any_magnitude(sample: Sample) -> None:
    def rows(shape: list[int]) -> np.ndarray:
        x = sample.array(shape, low=0.1, high=1) * 10.0 ** sample.array([shape[0], 1], low=-25, high=35)
        x[::7, sample.integer(0, shape[1] - 1)] = sample.pick(np.inf, -np.inf, np.nan)
        return np.asarray(x)

    product, weights = _positive_product(sample, rows, 1)
    sample.formula = lambda x: [np.einsum("rk,kc->rc", x, weights).astype(np.float32)]
    sample.output(product)


@generator
def products_of_subnormals(sample: Sample) -> None:
    product, weights = _positive_product(
        sample, lambda shape: sample.array(shape, low=1e-43, high=1e-41), 1e4
    )
    sample.formula = lambda x: [np.log(x @ weights).astype(np.float32)]
    sample.output(sample.node("Log", product))


@generator
def quotients_of_zeros(sample: Sample) -> None:
    edges = np.array([0, 1e-45, 1e-38, 1e-30, 3, 3e38, np.inf, np.nan], np.float32)
    edges = np.concatenate([edges, -edges])
    dividends = sample.input([2, 1], values=lambda _: [[0.0], [-0.0]])
    sample.tolerance = Tolerance(relative=0, of_largest=0, signed_zeros=True)
    sample.output(sample.node("Div", dividends, sample.input([len(edges)], values=lambda _: edges)))


@generator
def quotients_at_ties(sample: Sample) -> None:
    """A last bit decides how each is rounded."""
    scale = sample.array([], low=0.003, high=3)

    def near_ties(shape: list[int]) -> np.ndarray:
        ties = ((sample.array(shape, np.int8, -100, 100) + 0.5) * scale).astype(np.float32)
        return np.asarray(ties + np.spacing(ties) * sample.array(shape, np.int8, -1, 1))

    sample.formula = lambda x: [np.rint(x / scale)]
    sample.output(
        sample.node(
            "Round", sample.node("Div", sample.input([3000], values=near_ties), sample.constant(scale))
        )
    )
