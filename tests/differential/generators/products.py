"""Matrix products, Einsum, determinants and attention."""

import numpy as np

from tests.differential.harness import generator
from tests.differential.sample import Sample
from tests.differential.shapes import broadcast_from, with_free_axes


def _extent(sample: Sample) -> int:
    return sample.pick(1, sample.integer(2, 9), sample.integer(2, 9), sample.integer(15, 70))


@generator
def matmul(sample: Sample) -> None:
    dtype = sample.pick(np.float32, np.float32, np.float32, np.float16, np.float64, np.int32, np.int64)
    batch = with_free_axes(sample, sample.shape(sample.integer(0, 2), high=3))
    rows, depth, columns = with_free_axes(sample, [_extent(sample) for _ in range(3)])
    left = [depth] if sample.chance(0.15) else [*broadcast_from(sample, batch), rows, depth]
    right = [depth] if sample.chance(0.15) else [*broadcast_from(sample, batch), depth, columns]
    sample.output(sample.node("MatMul", sample.input(left, dtype), sample.input(right, dtype)))


@generator
def matmul_with_weights(sample: Sample) -> None:
    depth, other = _extent(sample), _extent(sample)
    batch, rows = (
        sample.shape(sample.integer(0, 2), high=3),
        sample.pick(_extent(sample), sample.free(5, 0, 37)),
    )
    weights = sample.constant(sample.array([depth, other]))
    sample.output(sample.node("MatMul", sample.input([*batch, rows, depth]), weights))
    sample.output(sample.node("MatMul", weights, sample.input([*batch, other, _extent(sample)])))


@generator
def gemm(sample: Sample) -> None:
    dtype = sample.pick(np.float32, np.float32, np.float64, np.float16)
    (rows,), depth, columns = with_free_axes(sample, [_extent(sample)]), _extent(sample), _extent(sample)
    flip_left, flip_right = sample.shape(2, 0, 1)
    left = sample.input([depth, rows] if flip_left else [rows, depth], dtype)
    right = sample.operand([columns, depth] if flip_right else [depth, columns], dtype)
    shapes: list[list[int | str]] = [[], [1], [columns], [1, 1], [1, columns], [rows, 1], [rows, columns]]
    for addend in ("", sample.input(sample.pick(*shapes), dtype), sample.operand([columns], dtype)):
        factors = {"alpha": sample.pick(None, 0.5, -2.0), "beta": sample.pick(None, 0.0, 0.25)}
        sample.output(
            sample.node("Gemm", left, right, addend, transA=flip_left, transB=flip_right, **factors)
        )


@generator
def einsum(sample: Sample) -> None:
    sample.reference = "onnx"
    extents = dict(zip("abcDe", with_free_axes(sample, sample.shape(5, high=4)), strict=True))
    batch = sample.shape(sample.integer(0, 2), high=3)
    terms, inputs = [], []
    for _ in range(sample.integer(1, 4)):
        letters = [str(letter) for letter in sample.rng.choice(list(extents), sample.integer(0, 3))]
        at, dots = sample.integer(0, len(letters)), sample.chance(0.4)
        shape = [extents[letter] for letter in letters]
        shape[at:at] = broadcast_from(sample, batch) if dots else []
        terms.append("".join(letters[:at]) + "..." * dots + "".join(letters[at:]))
        inputs.append(sample.input(shape))
    equation = " , ".join(terms)
    if sample.chance(0.7):
        kept = [
            letter
            for letter in sample.rng.permutation(list(extents))
            if letter in equation and sample.chance()
        ]
        equation += "->" + "..." * ("..." in equation) + "".join(kept)
    sample.output(sample.node("Einsum", *inputs, equation=equation or "->"))


@generator
def determinant(sample: Sample) -> None:
    """Small whole numbers give zero pivots and singular matrices."""
    *batch, size = with_free_axes(sample, sample.shape(sample.integer(1, 3)))
    sample.output(sample.node("Det", sample.input([*batch, size, size])))
    whole = sample.input([40, 3, 3], values=lambda shape: sample.rng.integers(-1, 2, shape))
    sample.output(sample.node("Det", whole))


@generator
def attention(sample: Sample) -> None:
    sample.opsets[""], sample.reference = 25, "onnx"
    key_heads, features, value_features, keys, past = sample.shape(5, high=4)
    heads, past = key_heads * sample.integer(1, 3), past * sample.integer(0, 1)
    batch, queries = with_free_axes(sample, sample.shape(2))
    operands = [(heads, queries, features), (key_heads, keys, features), (key_heads, keys, value_features)]
    flat = sample.chance()
    inputs = [
        sample.input([batch, tokens, n * size] if flat else [batch, n, tokens, size])
        for n, tokens, size in operands
    ]
    mask_shape = sample.pick([], [1, heads], [batch, 1], [batch, heads])
    mask_type = sample.pick(np.float32, np.bool_)
    inputs.append(sample.input([*mask_shape, queries, past + keys], mask_type) if sample.chance() else "")
    if past:
        inputs += [sample.input([batch, key_heads, past, size]) for size in (features, value_features)]
    elif sample.chance():
        inputs += ["", "", sample.input([batch], np.int64, 0, keys)]
    softcap = sample.pick(None, 1.5)
    attributes = {
        "q_num_heads": heads if flat else None,
        "kv_num_heads": key_heads if flat else None,
        "is_causal": sample.integer(0, 1),
        "scale": sample.pick(None, 0.3),
        "softcap": softcap,
        "left_window_size": sample.pick(None, 0, 2),
        "right_window_size": sample.pick(None, None, 1),
        # Against the specification, the reference caps the scores of mode 0 too.
        "qk_matmul_output_mode": sample.integer(1 if softcap else 0, 3),
    }
    sample.output(*sample.nodes(4 if past else 1, "Attention", *inputs, **attributes))


@generator
def rotary_embedding(sample: Sample) -> None:
    sample.opsets[""] = 23
    heads, pairs, unrotated = sample.integer(1, 3), sample.integer(1, 4), sample.pick(0, 2)
    batch, tokens = with_free_axes(sample, sample.shape(2))
    size = 2 * pairs + unrotated
    values = sample.input(sample.pick([batch, tokens, heads * size], [batch, heads, tokens, size]))
    if sample.chance():
        rest = [
            sample.operand([11, pairs]),
            sample.operand([11, pairs]),
            sample.input([batch, tokens], np.int64, 0, 10),
        ]
    else:
        rest = [sample.input([batch, tokens, pairs]) for _ in range(2)]
    attributes = {
        "interleaved": sample.integer(0, 1),
        "rotary_embedding_dim": 2 * pairs if unrotated else None,
    }
    sample.output(sample.node("RotaryEmbedding", values, *rest, num_heads=heads, **attributes))
