"""Shapes for generators: with free dimensions, and such that they broadcast."""

from tests.differential.sample import Sample, Shape


def with_free_axes(sample: Sample, shape: Shape, probability: float = 0.3) -> list[int | str]:
    """Some extents become free dimensions, which take that size and then a larger one."""
    return [
        sample.free(extent, extent + sample.integer(1, 4))
        if isinstance(extent, int) and sample.chance(probability)
        else extent
        for extent in shape
    ]


def broadcast_from(sample: Sample, shape: Shape) -> list[int | str]:
    """A shape that broadcasts to the given one. A free dimension in it may be 1 in only some calls."""

    def extent_for(extent: int | str) -> int | str:
        if isinstance(extent, int) and sample.chance(0.15):
            return sample.free(*sample.pick((extent, 1), (1, extent)))
        return 1 if sample.chance(0.3) else extent

    return [extent_for(extent) for extent in shape[sample.pick(0, sample.integer(0, len(shape))) :]]


def any_sign(sample: Sample, axis: int, rank: int) -> int:
    return axis - rank if sample.chance() else axis


def some_axes(sample: Sample, rank: int) -> list[int]:
    """At least one, in any order."""
    chosen = sample.rng.permutation(rank)[: sample.integer(1, rank)]
    return [any_sign(sample, int(axis), rank) for axis in chosen]
