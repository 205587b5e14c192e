"""Cases for the public models: their own data, then two more sizes, then a stream of frames."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tests.conformance.cases import Case, DataSet, Tolerance, write_data_sets
from tests.differential.harness import onnxruntime_session

FRAMES = 100

Feed = dict[str, np.ndarray]


@dataclass(frozen=True)
class Plan:
    variants: Sequence[Sequence[tuple[int, ...] | int]] = ()
    """For each further call, the shapes of the first inputs; an integer is a scalar's value."""
    states: dict[str, str] = field(default_factory=dict)
    tolerance: Tolerance = Tolerance()


# A wider tolerance is about what ONNX Runtime differs from itself by when it optimizes the graph.
PLANS = {
    "demapper": Plan([[(1, 2)], [(3277, 2)]]),
    "g1_policy": Plan(),
    "gtcrn": Plan(states={f"{name}_cache_out": f"{name}_cache" for name in ("conv", "tra", "inter")}),
    "keywords_qdq": Plan([[(2, 1960)], [(5, 1960)]], tolerance=Tolerance(absolute=0.012)),
    "llrnet": Plan([[(3, 2)], [(2049, 2)]]),
    "power_detector": Plan([[(1, 4096)], [(37, 4096)]]),
    "receiver": Plan([[(1, 12 * blocks, 13, 1, 2), (1, 18 * blocks, 1, 1, 2)] for blocks in (1, 7)]),
    "seed_classifier": Plan([[(1, 14)], [(333, 14)]]),
    "silero_vad": Plan([[(3, 576), (2, 3, 128)], [(2, 288), (2, 2, 128), 8000]], states={"stateN": "state"}),
    "swift_f0": Plan([[(1, 256)], [(1, 9001)]], tolerance=Tolerance(of_largest=4e-4)),
    "text_direction": Plan([[(2, 3, 48, 100)], [(3, 3, 33, 64)]]),
    "wake_words": Plan(),
}


def models_folder() -> Path | None:
    folder = os.environ.get("ONNX2CPP_TEST_MODELS")
    return Path(folder) if folder else None


def _redrawn(rng: np.random.Generator, like: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return rng.uniform(like.min(), like.max(), shape).astype(like.dtype)


def _data_sets(source: Case, plan: Plan) -> list[DataSet]:
    rng, session = np.random.default_rng(0), onnxruntime_session(source.model_path)
    data_sets = source.data_sets[:1]
    first = data_sets[0].inputs

    def call(changes: Feed) -> dict[str, np.ndarray]:
        data_sets.append(DataSet(first | changes, session.run(None, first | changes)))
        return dict(
            zip((value.name for value in source.model.graph.output), data_sets[-1].outputs, strict=True)
        )

    for variant in plan.variants:
        call(
            {
                name: _redrawn(rng, like, change)
                if isinstance(change, tuple)
                else np.array(change, like.dtype)
                for (name, like), change in zip(first.items(), variant, strict=False)
            }
        )
    signal, like = next(iter(first.items()))
    state = {name: np.zeros_like(first[name]) for name in plan.states.values()}
    for _ in range(FRAMES if plan.states else 0):
        outputs = call(state | {signal: _redrawn(rng, like, like.shape)})
        state = {name: outputs[output] for output, name in plan.states.items()}
    return data_sets


def make_case(source: Path, folder: Path) -> Case:
    plan = PLANS[source.name]
    shutil.rmtree(folder, ignore_errors=True)
    write_data_sets(folder, _data_sets(Case(source.name, source), plan))
    for file in source.glob("*.onnx*"):
        shutil.copyfile(file, folder / file.name)
    return Case(source.name, folder, plan.tolerance, states=plan.states, first_frame=1 + len(plan.variants))
