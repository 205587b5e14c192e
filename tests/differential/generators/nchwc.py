"""Convolutional networks as ONNX Runtime saves them by default, against their originals."""

from tests.differential.harness import generator, nchwc_block, saved_by_onnxruntime
from tests.differential.sample import Sample


def _conv(sample: Sample, x: str, channels: int, filters: int, group: int = 1) -> str:
    kernel = sample.pick(1, 3)
    weights = sample.array([filters, channels // group, kernel, kernel]) / (
        kernel * (channels // group) ** 0.5
    )
    bias = [sample.constant(sample.array([filters]))] if sample.chance() else []
    return sample.node("Conv", x, sample.constant(weights), *bias, pads=[kernel // 2] * 4, group=group)


def _block(sample: Sample, x: str, channels: int) -> tuple[str, int]:
    filters = sample.pick(4, 8, 20, 32, 48)
    match sample.pick("conv", "depthwise", "grouped", "residual", "gate", "concat", "pool", "resize"):
        case "conv":
            activation = sample.pick("Relu", "Sigmoid", "LeakyRelu", "HardSigmoid", "HardSwish", "Tanh")
            return sample.node(activation, _conv(sample, x, channels, filters)), filters
        case "depthwise":
            return _conv(sample, x, channels, channels, group=channels), channels
        case "grouped":
            return _conv(sample, _conv(sample, x, channels, 32), 32, 64, group=2), 64
        case "residual":
            return sample.node("Relu", sample.node("Add", _conv(sample, x, channels, channels), x)), channels
        case "gate":
            pooled = sample.node(sample.pick("GlobalAveragePool", "GlobalMaxPool"), x)
            gate = sample.node("Sigmoid", _conv(sample, pooled, channels, channels))
            return sample.node(sample.pick("Add", "Mul"), x, gate), channels
        case "concat":
            return sample.node("Concat", *(_conv(sample, x, channels, 16) for _ in range(2)), axis=1), 32
        case "pool":
            return sample.node(
                sample.pick("MaxPool", "AveragePool"), x, kernel_shape=[2, 2], pads=[1, 0, 0, 1]
            ), channels
    if sample.chance():
        method = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    else:
        method = {
            "mode": "linear",
            "coordinate_transformation_mode": sample.pick("half_pixel", "align_corners", "asymmetric"),
        }
    return sample.node("Resize", x, "", sample.constant([1.0, 1.0, 2.0, 1.0]), **method), channels


@generator
def network(sample: Sample) -> None:
    channels, filters = sample.pick(1, 3, 12, 20, 32), sample.pick(16, 24, 32)
    if sample.chance():
        x = sample.input([sample.free(1, 2), channels, 5, 6])
    else:
        x = sample.node("Transpose", sample.input([1, 5, 6, channels]), perm=[0, 3, 1, 2])
    x, channels = _conv(sample, x, channels, filters), filters
    for _ in range(3):
        x, channels = _block(sample, x, channels)
    sample.output(sample.node("Transpose", x, perm=[0, 2, 3, 1]) if sample.chance() else x)
    sample.rewrite = saved_by_onnxruntime
    if nchwc_block() > 1:
        sample.options = ["--nchwc-block", str(nchwc_block())]
