"""How the generator's sources depend on each other."""

import re
from collections import defaultdict
from graphlib import TopologicalSorter

from tests.support.toolchain import REPOSITORY

SOURCES = [
    path for top in ("cli", "codegen", "parser", "rmodel") for path in (REPOSITORY / top).rglob("*.[ch]pp")
]


def includes_by_folder():
    includes = defaultdict(set)
    for path in SOURCES:
        folder = path.parent.relative_to(REPOSITORY).as_posix()
        includes[folder].update(re.findall(r'^#include "(.*/.*)"', path.read_text(), re.MULTILINE))
    return includes


def test_the_folders_of_codegen_form_layers():
    needs = {
        folder: {name.rpartition("/")[0] for name in names} - {folder}
        for folder, names in includes_by_folder().items()
        if folder.startswith("codegen")
    }
    order = list(TopologicalSorter(needs).static_order())  # It raises for a cycle, and names its folders.
    assert order.index("codegen/passes") < order.index("codegen/schedule") < order.index("codegen/header")


def test_the_emitters_see_nothing_to_decide_by():
    includes = includes_by_folder()
    deciding = ("codegen/target/", "codegen/decisions/", "codegen/schedule/cpu/", "codegen/schedule/cuda/")
    for folder in ("codegen/loops", "codegen/cpu", "codegen/cuda"):
        assert includes[folder]
        assert not [name for name in includes[folder] if name.startswith(deciding)]


def test_the_passes_know_no_device():
    assert "codegen/target/target.hpp" not in includes_by_folder()["codegen/passes"]


def test_no_two_headers_define_types_of_one_name():
    homes = defaultdict(list)
    for path in SOURCES:
        if path.suffix == ".hpp":
            for name in re.findall(
                r"^(?:class|struct|enum class) (\w+)\b(?!::)[^;\n]*\{", path.read_text(), re.MULTILINE
            ):
                homes[name].append(path.name)
    assert len(homes) > 100
    assert not {name: paths for name, paths in homes.items() if len(paths) > 1}
