"""The operators of ai.onnx.ml."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt
from onnx import numpy_helper

from tests.differential.harness import generator
from tests.differential.sample import Sample

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
FEATURES = 4
Attributes = dict[str, Any]


def _rows(sample: Sample) -> list[int | str]:
    return [sample.pick(1, sample.free(23, 2)), FEATURES]


def _floats(sample: Sample, count: int, low: float = -1, high: float = 1) -> list[float]:
    return [float(value) for value in sample.array([count], low=low, high=high)]


def _on_a_grid(sample: Sample, dtype: npt.DTypeLike = np.float32) -> str:
    """Features that often equal a threshold, and are sometimes missing or infinite."""
    grid = [*np.arange(-2, 2.5, 0.5), -0.0, np.nan, np.inf, -np.inf]
    return sample.input(_rows(sample), dtype, values=lambda shape: sample.rng.choice(grid, shape))


def _numbered_trees(sample: Sample, prefix: str, targets: int, lowest_weight: float = -1) -> Attributes:
    lists: Attributes = defaultdict(list)
    modes = sample.pick(MODES, [sample.pick(*MODES)])
    one_target_per_tree = sample.chance()

    def grow(tree: int, number: int, depth: int, unused: Iterator[int]) -> None:
        is_leaf = depth == 0 or sample.chance(0.2)
        children = [0, 0] if is_leaf else [next(unused), next(unused)]
        fields = {
            "treeids": tree,
            "nodeids": number,
            "modes": "LEAF" if is_leaf else sample.pick(*modes),
            "featureids": sample.integer(0, FEATURES - 1),
            "values": sample.integer(-3, 3) / 2,
            "truenodeids": children[0],
            "falsenodeids": children[1],
            "missing_value_tracks_true": sample.integer(0, 1),
        }
        for name, value in fields.items():
            lists[f"nodes_{name}"].append(value)
        if not is_leaf:
            for child in children:
                grow(tree, child, depth - 1, unused)
            return
        for target in [tree % targets] if one_target_per_tree else range(targets):
            vote = tree, number, target, _floats(sample, 1, low=lowest_weight)[0]
            for name, entry in zip(("treeids", "nodeids", "ids", "weights"), vote, strict=True):
                lists[f"{prefix}_{name}"].append(entry)

    for tree in range(sample.pick(targets, 9, 43)):
        grow(tree, 0, sample.integer(0, 4), itertools.count(1))
    return dict(lists)


@generator
def tree_regressors(sample: Sample) -> None:
    targets = sample.integer(1, 3)
    attributes = {
        "aggregate_function": sample.pick("SUM", "AVERAGE", "MIN", "MAX"),
        "base_values": sample.pick(None, _floats(sample, targets)),
        **_numbered_trees(sample, "target", targets),
    }
    x = _on_a_grid(sample, sample.pick(np.float32, np.float64))
    sample.output(sample.node("ai.onnx.ml.TreeEnsembleRegressor", x, n_targets=targets, **attributes))


@generator
def tree_classifiers(sample: Sample) -> None:
    classes = sample.integer(2, 4)
    voted = 1 if classes == 2 else classes
    is_forest = sample.chance(0.3)
    transforms = ["NONE", "LOGISTIC"] if classes == 2 else ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"]
    attributes = {
        "classlabels_int64s": [3, -1, 8, 5][:classes],
        "post_transform": "NONE" if is_forest else sample.pick(*transforms),
        "base_values": None if is_forest else sample.pick(None, _floats(sample, voted)),
        **_numbered_trees(sample, "class", voted, 0 if is_forest else -1),
    }
    if not is_forest:
        attributes["class_weights"][0] = -0.5
    sample.output(*sample.nodes(2, "ai.onnx.ml.TreeEnsembleClassifier", _on_a_grid(sample), **attributes))


@generator
def listed_trees(sample: Sample) -> None:
    sample.opsets["ai.onnx.ml"] = 5
    dtype, targets = sample.pick(np.float32, np.float64), sample.integer(1, 2)
    nodes: list[Attributes] = []
    leaves: list[int] = []

    def grow(depth: int) -> tuple[int, int]:
        if depth == 0:
            leaves.append(sample.integer(0, targets - 1))
            return len(leaves) - 1, 1
        node = {
            "featureids": sample.integer(0, FEATURES - 1),
            "missing_value_tracks_true": sample.integer(0, 1),
        }
        nodes.append(node)
        position = len(nodes) - 1
        for side in ("true", "false"):
            node[f"{side}nodeids"], node[f"{side}leafs"] = grow(sample.integer(0, depth - 1))
        return position, 0

    roots = [grow(4)[0] for _ in range(sample.integer(1, 12))]
    modes = sample.array([len(nodes)], np.uint8, 0, 6)
    members = [value for _ in modes[modes == 6] for value in (*sample.rng.permutation(4)[:3], np.nan)]
    tensors = {
        "nodes_modes": modes,
        "nodes_splits": (sample.array([len(nodes)], np.int64) / 2).astype(dtype),
        "leaf_weights": sample.array([len(leaves)], dtype),
        **({"membership_values": np.array(members, dtype)} if members else {}),
    }
    attributes: Attributes = {name: numpy_helper.from_array(array) for name, array in tensors.items()}
    attributes |= {f"nodes_{name}": [node[name] for node in nodes] for name in nodes[0]}
    attributes |= {"tree_roots": roots, "leaf_targetids": leaves, "aggregate_function": sample.integer(0, 3)}
    x = _on_a_grid(sample, dtype)
    sample.output(sample.node("ai.onnx.ml.TreeEnsemble", x, n_targets=targets, **attributes))


@generator
def linear_models(sample: Sample) -> None:
    count = sample.integer(2, 4)
    x = sample.input(_rows(sample))
    model = {"coefficients": _floats(sample, count * FEATURES), "intercepts": _floats(sample, count)}
    transform = sample.pick("NONE", "LOGISTIC", "SOFTMAX")
    labels = [7, 2, 0, 4][:count]
    sample.output(
        *sample.nodes(
            2, "ai.onnx.ml.LinearClassifier", x, classlabels_ints=labels, post_transform=transform, **model
        )
    )
    sample.output(sample.node("ai.onnx.ml.LinearRegressor", x, targets=count, **model))
    near_half = {"coefficients": _floats(sample, FEATURES, -0.05, 0.05), "intercepts": [0.5]}
    sample.output(sample.node("ai.onnx.ml.LinearRegressor", x, post_transform="PROBIT", **near_half))


def _kernel(sample: Sample, vectors: int) -> Attributes:
    return {
        "kernel_type": sample.pick("LINEAR", "POLY", "RBF", "SIGMOID"),
        "kernel_params": [0.3, 0.5, float(sample.integer(2, 3))],
        "support_vectors": _floats(sample, vectors * FEATURES),
    }


@generator
def support_vector_classifiers(sample: Sample) -> None:
    classes = sample.integer(2, 4)
    counts = sample.shape(classes)
    pairs = classes * (classes - 1) // 2
    attributes = {
        "classlabels_ints": [7, 2, 0, 4][:classes],
        "vectors_per_class": counts,
        "coefficients": _floats(sample, (classes - 1) * sum(counts)),
        "rho": _floats(sample, pairs),
        **_kernel(sample, sum(counts)),
    }
    if sample.chance():
        attributes |= {"prob_a": _floats(sample, pairs, -2, 0), "prob_b": _floats(sample, pairs)}
    sample.output(*sample.nodes(2, "ai.onnx.ml.SVMClassifier", sample.input(_rows(sample)), **attributes))


@generator
def support_vector_regressors(sample: Sample) -> None:
    vectors = sample.integer(0, 5)
    attributes = {
        "n_supports": vectors,
        "coefficients": _floats(sample, vectors or FEATURES),
        "rho": _floats(sample, 1),
        "one_class": sample.integer(0, 1),
        **(_kernel(sample, vectors) if vectors else {"kernel_params": [0.0, 0.0, 0.0]}),
    }
    sample.output(sample.node("ai.onnx.ml.SVMRegressor", sample.input(_rows(sample)), **attributes))


@generator
def feature_preparation(sample: Sample) -> None:
    def apply(operator: str, *inputs: str, **attributes: Any) -> str:
        result = sample.node(f"ai.onnx.ml.{operator}", *inputs, **attributes)
        sample.output(result)
        return result

    x = sample.input(_rows(sample), values=lambda shape: sample.rng.choice([0, 1.5, -2, np.nan], shape))
    count = sample.pick(1, FEATURES)
    x = apply("Imputer", x, imputed_value_floats=_floats(sample, count), replaced_value_float=np.nan)
    scaled = apply("Scaler", x, offset=_floats(sample, count), scale=_floats(sample, count))
    apply("Normalizer", sample.pick(x, scaled), norm=sample.pick("MAX", "L1", "L2"))
    apply("Binarizer", x, threshold=sample.pick(0.0, 1.5))
    picked = apply("ArrayFeatureExtractor", scaled, sample.operand([3], np.int64, 0, FEATURES - 1))
    apply("FeatureVectorizer", x, picked, inputdimensions=sample.shape(2, 2, 5))


@generator
def encoders(sample: Sample) -> None:
    sample.opsets["ai.onnx.ml"] = 2
    keys = (sample.rng.permutation(13)[: sample.integer(1, 13)] - 6).tolist()
    x = sample.input(_rows(sample), np.int64, -7, 7)
    values = _floats(sample, len(keys))
    encoded = sample.node(
        "ai.onnx.ml.LabelEncoder", x, keys_int64s=keys, values_floats=values, default_float=9.0
    )
    decoded = sample.node("ai.onnx.ml.LabelEncoder", encoded, keys_floats=values, values_int64s=keys)
    sample.output(encoded, decoded, sample.node("ai.onnx.ml.OneHotEncoder", x, cats_int64s=keys))
