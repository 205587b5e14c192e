"""Resize, grids and regions of interest."""

import numpy as np

from tests.differential.harness import generator
from tests.differential.sample import Sample
from tests.differential.shapes import with_free_axes

MAPPINGS = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
ROUNDINGS = (None, "round_prefer_ceil", "floor", "ceil")
SCALES = (0.3, 0.5, 0.7, 1.0, 1.5, 2.0, 2.0, 3.0, 3.3)


def _image(sample: Sample, dtype: type = np.float32) -> str:
    return sample.input(
        [sample.integer(1, 2), 2, *with_free_axes(sample, sample.shape(2, 4, 11))], dtype, 0, 99
    )


def _target(sample: Sample) -> tuple[str, str]:
    """The scales and the sizes of the last two axes, one of them omitted."""
    if sample.chance():
        return sample.constant([sample.pick(*SCALES), sample.pick(1.5, 2.0, 0.5, 0.3)]), ""
    return "", sample.constant(sample.shape(2, 1, 14))


@generator
def resize_nearest(sample: Sample) -> None:
    sample.opsets[""] = 18
    image = _image(sample, sample.pick(np.float32, np.uint8, np.int32))
    for mapping in MAPPINGS:
        attributes = {"coordinate_transformation_mode": mapping, "nearest_mode": sample.pick(*ROUNDINGS)}
        sample.output(sample.node("Resize", image, "", *_target(sample), axes=[2, 3], **attributes))


@generator
def resize_filtered(sample: Sample) -> None:
    sample.opsets[""] = 18
    image = _image(sample)
    for mode in ("linear", "cubic"):
        attributes = {
            "coordinate_transformation_mode": sample.pick(*MAPPINGS),
            "cubic_coeff_a": sample.pick(None, -0.5),
            "exclude_outside": sample.integer(0, 1) if mode == "cubic" else 0,
        }
        sample.output(
            sample.node("Resize", image, "", *_target(sample), axes=[2, 3], mode=mode, **attributes)
        )


@generator
def resize_symmetric(sample: Sample) -> None:
    attributes = {
        "mode": sample.pick("linear", "cubic"),
        "coordinate_transformation_mode": "half_pixel_symmetric",
    }
    sample.output(sample.node("Resize", _image(sample), "", *_target(sample), axes=[2, 3], **attributes))


@generator
def resize_keeping_aspect(sample: Sample) -> None:
    sizes, policy = sample.constant(sample.shape(2, 4, 14)), sample.pick("not_larger", "not_smaller")
    attributes = {"mode": sample.pick("nearest", "linear"), "keep_aspect_ratio_policy": policy}
    sample.output(sample.node("Resize", _image(sample), "", "", sizes, axes=[2, 3], **attributes))


@generator
def resize_newer_forms(sample: Sample) -> None:
    sample.reference, sample.calls = "onnx", 1
    image = sample.input(with_free_axes(sample, sample.shape(2, 4, 9)))
    mapping = sample.pick("half_pixel", "asymmetric", "tf_crop_and_resize")
    crops = mapping == "tf_crop_and_resize"
    region = sample.input([4], low=-0.2, high=1.2) if crops else ""
    target = ("", sample.constant(sample.shape(2, 2, 9))) if crops else _target(sample)
    mode = sample.pick("linear", "cubic")
    attributes = {
        "mode": mode,
        "antialias": sample.integer(0, 1),
        "exclude_outside": sample.integer(0, 1) if mode == "cubic" else 0,
        "extrapolation_value": 7.0,
    }
    sample.output(
        sample.node("Resize", image, region, *target, coordinate_transformation_mode=mapping, **attributes)
    )


@generator
def resize_older_forms(sample: Sample) -> None:
    opset = sample.opsets[""] = sample.pick(7, 9, 10, 11)
    image, mode = _image(sample), sample.pick("nearest", "linear")
    scales = [1.0, 1.0, *(sample.pick(*SCALES[0 if opset >= 10 else 3 :]) for _ in range(2))]
    if opset == 7:
        sample.output(sample.node("Upsample", image, scales=scales, mode=mode))
    elif opset == 11:
        empty = sample.constant([], np.float32)
        sizes = sample.node("Mul", sample.node("Shape", image), sample.constant([1, 1, 2, 3]))
        sample.output(sample.node("Resize", image, empty, empty, sizes, mode=mode))
    else:
        sample.output(
            sample.node("Upsample" if opset == 9 else "Resize", image, sample.constant(scales), mode=mode)
        )


@generator
def grid_sample(sample: Sample) -> None:
    sample.opsets[""], rank = 20, sample.pick(2, 2, 3)
    batch, *space = with_free_axes(sample, [2, *sample.shape(rank, 2)])
    image = sample.input([batch, 2, *space])
    grid = sample.input([batch, *sample.shape(rank, 2, 4), rank], low=-3.5, high=3.5)
    for padding_mode in ("zeros", "border", "reflection"):
        mode = sample.pick("nearest", "linear", "cubic" if rank == 2 else "linear")
        align_corners = sample.integer(0, 1)
        sample.output(
            sample.node(
                "GridSample", image, grid, mode=mode, padding_mode=padding_mode, align_corners=align_corners
            )
        )


@generator
def affine_grid(sample: Sample) -> None:
    sample.opsets[""], rank = 20, sample.integer(2, 3)
    size = sample.constant([2, 3, *sample.shape(rank, 2)])
    sample.output(
        sample.node("AffineGrid", sample.input([2, rank, rank + 1]), size, align_corners=sample.integer(0, 1))
    )


def _corners(sample: Sample, count: int) -> np.ndarray:
    """Some regions reach beyond the image."""
    starts = sample.rng.uniform(-2, 8, [count, 2])
    return np.hstack([starts, starts + sample.rng.uniform(0.1, 9, [count, 2])])


@generator
def roi_align(sample: Sample) -> None:
    sample.opsets[""], count = sample.pick(10, 16), sample.pick(3, sample.free(2, 5))
    inputs = [
        sample.input([2, 2, *with_free_axes(sample, [7, 9])]),
        sample.input([count, 4], values=lambda shape: _corners(sample, shape[0])),
        sample.input([count], np.int64, 0, 1),
    ]
    mapping = sample.pick(None, "output_half_pixel") if sample.opsets[""] == 16 else None
    samples = sample.pick(0, 0, 1, 1, 2)
    attributes = {
        "mode": sample.pick("avg", "max") if samples == 1 else "avg",
        "output_height": sample.integer(1, 3),
        "output_width": sample.integer(1, 3),
        "sampling_ratio": samples,
        "spatial_scale": sample.pick(None, 0.5),
    }
    sample.output(sample.node("RoiAlign", *inputs, coordinate_transformation_mode=mapping, **attributes))


@generator
def max_roi_pool(sample: Sample) -> None:
    def regions(shape: list[int]) -> np.ndarray:
        return np.hstack([sample.rng.integers(0, 2, [shape[0], 1]), _corners(sample, shape[0])])

    image = sample.input([2, 2, *with_free_axes(sample, [7, 9])])
    rois = sample.input([sample.pick(3, sample.free(2, 5)), 5], values=regions)
    attributes = {"pooled_shape": sample.shape(2, high=3), "spatial_scale": sample.pick(None, 0.5)}
    sample.output(sample.node("MaxRoiPool", image, rois, **attributes))
