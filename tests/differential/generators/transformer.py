"""The operators of com.microsoft that transformers and quantized embeddings are saved with."""

import ml_dtypes
import numpy as np
import onnx

from tests.differential.harness import generator
from tests.differential.sample import Sample


def _lengths(sample: Sample, batch: int, low: int, high: int) -> np.ndarray:
    return sample.array([batch], np.int32, low, high)


def _mask(sample: Sample, batch: int, queries: int, keys: int, kinds: tuple[str, ...]) -> str:
    def with_first_key(shape: list[int]) -> np.ndarray:
        return np.maximum(sample.array(shape, np.int32, 0, 1), np.arange(keys) == 0)

    match sample.pick(*kinds):
        case "ends":
            return sample.input([batch], np.int32, 1, keys)
        case "ends and starts":
            return sample.input(
                [2 * batch],
                np.int32,
                values=lambda _: [*_lengths(sample, batch, 2, keys), *_lengths(sample, batch, 0, 1)],
            )
        case "keys":
            return sample.input([batch, keys], np.int32, values=with_first_key)
        case "pairs":
            return sample.input([batch, queries, keys], np.int32, values=with_first_key)
    return ""


@generator
def attention(sample: Sample) -> None:
    batch, heads, tokens, past = (
        sample.integer(1, 3),
        sample.integer(1, 3),
        sample.integer(2, 5),
        sample.pick(0, 3),
    )
    widths = [heads * 4, heads * 4, heads * (4 if past else sample.pick(2, 4))]
    mask = _mask(sample, batch, tokens, past + tokens, ("", "ends", "ends and starts", "keys", "pairs"))
    bias = (
        sample.input([sample.pick(1, batch), heads, tokens, tokens]) if not past and sample.chance() else ""
    )
    inputs = [
        sample.input([batch, tokens, 6]),
        sample.constant(sample.array([6, sum(widths)]) / 2),
        sample.operand([sum(widths)]),
        mask,
        sample.input([2, batch, heads, past, 4]) if past else "",
        bias,
    ]
    sample.output(
        *sample.nodes(
            2 if past else 1,
            "com.microsoft.Attention",
            *inputs,
            num_heads=heads,
            qkv_hidden_sizes=widths if widths[2] != widths[0] else None,
            scale=sample.pick(None, 0.3),
            unidirectional=int(not mask and sample.chance()),
            mask_filter_value=sample.pick(None, -3.0),
        )
    )


@generator
def multi_head_attention(sample: Sample) -> None:
    batch, heads, queries = sample.integer(1, 3), sample.integer(1, 3), sample.integer(1, 4)
    form = sample.pick("self", "cross", "past", "cached")
    keys = queries if form in ("self", "past") else sample.integer(2, 5)
    past = 3 if form == "past" else 0
    shape = [batch, heads, keys, 4] if form == "cached" else [batch, keys, heads * 4]
    mask = _mask(sample, batch, queries, past + keys, ("", "ends", "keys", "pairs"))
    inputs = [
        sample.input([batch, queries, heads * 4]),
        sample.input(shape),
        sample.input(shape),
        sample.operand([heads * 12]) if sample.chance() else "",
        mask,
        sample.input([1, sample.pick(1, heads), queries, past + keys]) if sample.chance() else "",
        *(sample.input([batch, heads, past, 4]) if past else "" for _ in range(2)),
    ]
    sample.output(
        *sample.nodes(
            sample.pick(3, 4) if past else 1,
            "com.microsoft.MultiHeadAttention",
            *inputs,
            num_heads=heads,
            scale=sample.pick(None, 0.3),
            unidirectional=int(keys == queries and not past and sample.chance()),
            mask_filter_value=-5.0,
        )
    )
    for output in sample.graph.output:
        output.type.tensor_type.elem_type = onnx.TensorProto.FLOAT


@generator
def packed_multi_head_attention(sample: Sample) -> None:
    """ONNX Runtime runs these layouts only on a GPU."""
    batch, heads, tokens = sample.shape(3, 1, 4)
    is_self = sample.chance()
    shapes = (
        [[batch, tokens, heads, 3, 4]] if is_self else [[batch, tokens, heads * 4], [batch, 5, heads, 2, 4]]
    )
    sample.output(
        sample.node("com.microsoft.MultiHeadAttention", *map(sample.input, shapes), num_heads=heads)
    )

    def formula(*arrays: np.ndarray) -> list[np.ndarray]:
        *_, key, value = np.moveaxis(arrays[-1], 3, 0)
        query = arrays[0][:, :, :, 0] if is_self else arrays[0].reshape(batch, tokens, heads, 4)
        shares = np.exp(np.einsum("bqhf,bkhf->bhqk", query, key) / 2)
        shares /= shares.sum(-1, keepdims=True)
        return [np.einsum("bhqk,bkhf->bqhf", shares, value).reshape(batch, tokens, -1)]

    sample.formula = formula


@generator
def group_query_attention(sample: Sample) -> None:
    shared, features = sample.integer(1, 2), 16
    heads = shared * sample.integer(1, 3)
    batch, tokens, past = sample.pick((2, 4, 0), (1, 1, 0), (3, 1, 5), (1, 3, 4))
    room = past + sample.pick(0, tokens + 2)
    total = past + tokens
    widths = [heads, shared, shared] if sample.chance() else [heads + 2 * shared, 0, 0]
    inputs = [
        sample.input([batch, tokens, width * features], low=-1, high=1) if width else "" for width in widths
    ]
    inputs += [sample.input([batch, shared, room, features]) if room else "" for _ in range(2)]
    least = 1 if past and tokens == 1 else total - 1
    inputs.append(
        sample.input(
            [batch], np.int32, values=lambda _: [total - 1, *_lengths(sample, batch - 1, least, total - 1)]
        )
    )
    inputs.append(
        sample.constant(total, np.int32) if sample.chance() else sample.input([], np.int32, total, total)
    )
    rotates = sample.chance()
    pairs = features // 2
    inputs += [
        sample.constant(sample.array([16, pairs], low=-1, high=1)) if rotates else "" for _ in range(2)
    ]
    inputs.append(sample.input([batch, tokens], np.int64, 0, 9) if rotates and sample.chance() else "")
    inputs.append(sample.input([1, heads, tokens, total]) if sample.chance(0.3) else "")
    inputs.append(sample.operand([heads]) if sample.chance(0.3) else "")
    sample.output(
        *sample.nodes(
            3,
            "com.microsoft.GroupQueryAttention",
            *inputs,
            num_heads=heads,
            kv_num_heads=shared,
            scale=sample.pick(None, 0.2),
            softcap=sample.pick(None, 1.5),
            local_window_size=sample.pick(None, 2),
            do_rotary=int(rotates),
            rotary_interleaved=int(sample.chance()),
            smooth_softmax=sample.pick(None, None, 1),
        )
    )


@generator
def embeddings(sample: Sample) -> None:
    shape, width = [sample.free(1, 3), sample.free(4, 2)], sample.integer(2, 9)
    has_segments = sample.chance()
    inputs = [
        sample.input(shape, np.int32, 0, 6),
        sample.input(shape, np.int32, 0, 1) if has_segments else "",
        sample.operand([7, width]),
        sample.operand([5, width]),
        sample.operand([2, width]) if has_segments else "",
        sample.operand([width]),
        sample.operand([width]),
        sample.input(shape, np.int32, 0, 1) if sample.chance() else "",
        sample.input([sample.pick(1, shape[0]), shape[1]], np.int32, 0, 4) if sample.chance() else "",
    ]
    sample.output(*sample.nodes(3, "com.microsoft.EmbedLayerNormalization", *inputs, epsilon=1e-3))


@generator
def rotary_embedding(sample: Sample) -> None:
    batch, heads, tokens = sample.shape(3, 1, 3)
    turned = sample.pick(4, 8)
    x = sample.input(sample.pick([batch, tokens, heads * 8], [batch, heads, tokens, 8]))
    positions = sample.input(sample.pick([1], [batch, tokens]), np.int64, 0, 5)
    partial = {"num_heads": heads, "rotary_embedding_dim": turned} if turned < 8 or sample.chance() else {}
    caches = [sample.operand([9, turned // 2]) for _ in range(2)]
    sample.output(
        sample.node(
            "com.microsoft.RotaryEmbedding",
            x,
            positions,
            *caches,
            interleaved=int(sample.chance()),
            **partial,
        )
    )


@generator
def gather_block_quantized(sample: Sample) -> None:
    rows, blocks = sample.integer(2, 6), sample.integer(1, 3)
    dtype, bits = sample.pick(
        (np.uint8, 8), (np.uint8, 4), (np.uint8, 2), (ml_dtypes.int4, 4), (ml_dtypes.uint4, 4)
    )

    def stored(count: int) -> str:
        if dtype == np.uint8:
            return sample.constant(sample.array([rows, -(-count * bits // 8)], np.uint8, 0, 255))
        return sample.constant(sample.array([rows, count], np.uint8, 0, 15).view(dtype))

    axis = 0 if dtype == np.uint8 else sample.integer(0, 1)
    indices = sample.input([sample.free(3, 1), 2], sample.pick(np.int32, np.int64), -rows, rows - 1)
    inputs = [
        stored(blocks * 16),
        indices,
        sample.operand([rows, blocks]),
        stored(blocks) if sample.chance() else "",
    ]
    sample.output(
        sample.node(
            "com.microsoft.GatherBlockQuantized",
            *inputs,
            bits=bits,
            block_size=16,
            gather_axis=axis,
            quantize_axis=1,
        )
    )


@generator
def inverse(sample: Sample) -> None:
    size = sample.integer(1, 6)

    def needing_pivots(shape: list[int]) -> np.ndarray:
        return sample.array(shape, low=-1, high=1) * (1 - np.eye(size)) + (size + 1) * np.roll(
            np.eye(size), 1, 0
        )

    shape = [*[sample.free(3, 1)][: sample.integer(0, 1)], size, size]
    sample.output(
        sample.node(
            "com.microsoft.Inverse",
            sample.input(shape, sample.pick(np.float32, np.float64), values=needing_pivots),
        )
    )
