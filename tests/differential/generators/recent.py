"""What opsets 27 to 29 added, against ONNX's reference, at the sizes and formats that its node tests lack."""

import numpy as np
from onnx import TensorProto, helper

from tests.conformance.cases import EXACT, Tolerance
from tests.differential.harness import generator
from tests.differential.sample import Sample


def _use_newest(sample: Sample) -> None:
    sample.opsets[""], sample.reference = 29, "onnx"


@generator
def state_space_layers(sample: Sample) -> None:
    _use_newest(sample)
    batch, tokens = sample.pick(1, sample.free(2, 1, 3)), sample.pick(1, sample.free(4, 1, 7))
    key_heads, depth, width, factor = sample.shape(4, high=3)
    widens_values = sample.chance()
    heads = key_heads * (factor if widens_values else 1)
    query_heads = key_heads * (1 if widens_values else factor)
    rule = sample.pick("linear", "gated", "delta", "gated_delta")

    def packed(size: int, low: float = -0.5, high: float = 0.5) -> str:
        return sample.input([batch, tokens, size], low=low, high=high)

    inputs = [packed(query_heads * depth), packed(key_heads * depth), packed(heads * width)]
    inputs.append(sample.input([batch, heads, depth, width]) if sample.chance() else "")
    inputs.append(packed(heads * sample.pick(1, depth), -2, 0) if "gated" in rule else "")
    inputs.append(packed(sample.pick(1, heads), 0, 1) if "delta" in rule else "")
    counts = {"q_num_heads": query_heads, "kv_num_heads": key_heads, "v_num_heads": heads * widens_values}
    sample.output(*sample.nodes(sample.integer(2, 3), "LinearAttention", *inputs, update_rule=rule, **counts))

    taps, dilation = sample.shape(2, high=3)
    inputs = [sample.input([batch, width, tokens]), sample.operand([width, 1, taps]), sample.operand([width])]
    inputs.append(sample.input([batch, width, (taps - 1) * dilation]) if sample.chance() else "")
    sample.output(*sample.nodes(2, "CausalConvWithState", *inputs, dilation=dilation, activation="silu"))


@generator
def experts(sample: Sample) -> None:
    _use_newest(sample)
    rows, (groups, depth, columns), flipped = (
        sample.pick(1, sample.free(1, 9)),
        sample.shape(3, 2, 9),
        sample.chance(),
    )
    inputs = [
        sample.input([rows, depth]),
        sample.operand([groups, columns, depth] if flipped else [groups, depth, columns]),
        sample.input([rows, 2], np.int32, 0, groups - 1),
        sample.operand([groups, columns]),
    ]
    sample.output(sample.node("GroupedMatMul", *inputs, transB=int(flipped)))


@generator
def packed_codes(sample: Sample) -> None:
    _use_newest(sample)
    bits, (radix, size) = sample.integer(1, 8), sample.pick((3, 5), (5, 3), (6, 11), (251, 7), (3, 39))
    for top, grouping in ((2**bits, {"bits": bits}), (radix, {"radix": radix, "group_size": size})):
        codes = sample.input([sample.free(41, 8), 2], np.uint8, 0, top - 1)
        word = sample.pick(TensorProto.UINT8, TensorProto.UINT32)
        words = sample.node("Pack", codes, axis=0, output_type=word, **grouping)
        count = sample.node("Gather", sample.node("Shape", codes), sample.constant(0))
        sample.output(words, sample.node("Unpack", words, count, axis=0, **grouping))


GGUF_BLOCKS = {
    **{"q1_0": (128, 18), "q2_0": (64, 18), "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22)},
    **{"q5_1": (32, 24), "q8_0": (32, 34), "q8_1": (32, 36), "q2_k": (256, 84), "q3_k": (256, 110)},
    **{"q4_k": (256, 144), "q5_k": (256, 176), "q6_k": (256, 210), "q8_k": (256, 292), "iq4_nl": (32, 18)},
    **{"iq4_xs": (256, 136), "tq1_0": (256, 54), "tq2_0": (256, 66), "mxfp4": (32, 17), "nvfp4": (64, 36)},
}


@generator
def gguf_formats(sample: Sample) -> None:
    """Random bytes, so the scales have any size."""
    _use_newest(sample)
    sample.calls, sample.tolerance = 1, Tolerance(relative=1e-6, of_largest=0)
    for name, (elements, size) in GGUF_BLOCKS.items():
        blocks = sample.operand([2 * size], np.uint8, 0, 255)
        sample.output(sample.node("DequantizePacked", blocks, format=f"gguf:{name}", shape=[2, elements]))


@generator
def six_bit_floats(sample: Sample) -> None:
    _use_newest(sample)
    sample.tolerance = EXACT
    element = sample.pick(TensorProto.FLOAT6E2M3, TensorProto.FLOAT6E3M2)
    dtype = helper.tensor_dtype_to_np_dtype(element)
    count = sample.free(*sample.shape(2, 60, 70))
    numbers = sample.input([count], values=lambda shape: sample.rng.integers(-600, 600, shape) / 16)
    codes = sample.input(
        [count], dtype, values=lambda shape: sample.array(shape, np.uint8, 0, 63).view(dtype)
    )
    stored = sample.constant(sample.array([7], np.uint8, 0, 63).view(dtype))
    sample.output(sample.node("Cast", numbers, to=element))
    sample.output(*(sample.node("Cast", narrow, to=TensorProto.FLOAT) for narrow in (codes, stored)))
