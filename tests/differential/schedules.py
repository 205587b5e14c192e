"""Seeded random schedules, made as a user could: from the legal values that `inspect` lists."""

import json
import random
import subprocess
from pathlib import Path

from tests.conformance.cases import Case
from tests.conformance.runners import GENERATOR

# A decision raises further questions: a layout changes the kernels, and those have their own tiles and loops.
ROUNDS = 3


def give_random_schedule(case: Case, seed: int, folder: Path) -> int:
    """Adds --schedule to the case's options. Returns how many of its decisions differ from the usual ones."""
    choices = random.Random(f"{case.name} {seed}")
    share = choices.choice([0.2, 0.5, 1])
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{case.name}.json"
    options = list(case.options)
    targets = choices.choice([None, "avx512,a100", "orin", "spark"])
    if targets and "--target" not in options:
        options.append(f"--target={targets}")
    seen = set()
    for _ in range(ROUNDS):
        done = subprocess.run(
            [GENERATOR, "inspect", case.model_path, "--json", "-q", *options], capture_output=True, text=True
        )
        assert done.returncode == 0, f"{case.name}: {done.stderr}"
        schedule = json.loads(done.stdout)["schedule"]
        for decision in schedule["decisions"]:
            question = tuple(decision[key] for key in ("device", "entry", "name", "step", "knob", "piece"))
            if question not in seen and choices.random() < share:
                decision["value"] = choices.choice(decision["legal"])
            seen.add(question)
        schedule["decisions"] = [each for each in schedule["decisions"] if each["value"] != each["usual"]]
        path.write_text(json.dumps(schedule))
        options = [*case.options, "--schedule", str(path)]
    case.options = options
    return len(schedule["decisions"])
