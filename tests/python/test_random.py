"""Random operators: their stream, their distributions, and their independence."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from tests.support import program
from tests.support.toolchain import NEEDS_GPU

COUNT = 40000
OUTPUTS = (
    "plain, ranged, precise, half, normal, wide, coins, picks, kept, mask, twin, other_twin, looped, scanned"
)
GRAPH = f"""g (float[n] x, float[2, 5] logits, int64 turns) => ({OUTPUTS})
  <float ratio = {{0.25}}, bool yes = {{1}}, int64 four = {{4}}, float[3, 1] steps = {{0, 0, 0}}> {{
    plain = RandomUniformLike(x)
    ranged = RandomUniformLike<low = -3.0, high = 5.0>(x)
    precise = RandomUniformLike<dtype = 11>(x)
    half = RandomUniformLike<dtype = 10>(x)
    normal = RandomNormalLike<mean = 2.0, scale = 3.0>(x)
    wide = RandomNormal<dtype = 11, shape = [200, 200]>()
    coins = Bernoulli<dtype = 9>(x)
    picks = Multinomial<sample_size = {COUNT}>(logits)
    kept, mask = Dropout(x, ratio, yes)
    twin = RandomNormal<seed = 4.0, shape = [9]>()
    other_twin = RandomNormal<seed = 4.0, shape = [9]>()
    looped = Loop(turns, yes) <body = outer (int64 i, bool go) => (bool on, rows) {{
      on = Identity(go)
      rows = Loop(four, yes) <body = inner (int64 j, bool more) => (bool again, row) {{
        again = Identity(more)
        row = RandomUniform<seed = 1.0, dtype = 11, shape = [5]>()
      }}>
    }}>
    scanned = Scan(steps) <num_scan_inputs = 1, body = each (float[1] step) => (drawn) {{
      drawn = RandomUniformLike(step)
    }}>
}}"""
CHANCES = np.resize(np.float32([0, 0.1, 0.7, 1]), COUNT)
WEIGHTS = np.array([[0, 1, 2, 5, 0], [3, 0, 0.01, 1, 1]])
with np.errstate(divide="ignore"):
    LOGITS = np.float32(np.log(WEIGHTS) + 500)


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """Gives a function that makes the next call of a new session."""
    onnx2cpp = program.package(tmp_path_factory.mktemp("cache"))

    def session(device="cpu", **options):
        model = onnx2cpp.compile(program.parse(GRAPH), device, session=options, max_sizes={"looped": 8})
        return lambda: dict(zip(OUTPUTS.split(", "), model(CHANCES, LOGITS, np.int64(4))))

    return session


@pytest.fixture(scope="module")
def drawn(start):
    return start()()


def philox(key, counter):
    keys, words = [key % 2**32, key >> 32], list(counter)
    for _ in range(10):
        first, second = divmod(0xD2511F53 * words[0], 2**32), divmod(0xCD9E8D57 * words[2], 2**32)
        words = [second[0] ^ words[1] ^ keys[0], second[1], first[0] ^ words[3] ^ keys[1], first[1]]
        keys = [(keys[0] + 0x9E3779B9) % 2**32, (keys[1] + 0xBB67AE85) % 2**32]
    return words


def split_mix(bits):
    bits = (bits + 0x9E3779B97F4A7C15) % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> shift) * factor % 2**64
    return bits ^ bits >> 31


def test_the_stream_is_philox_of_the_seed_and_the_call(start):
    assert philox(0, [0] * 4) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]  # Random123's known answer.
    seed = 2**64 - 5
    call = start(seed=seed)
    for number in (1, 2):
        words = [philox(split_mix(split_mix(seed)), [block, 0, number, 0]) for block in range(8)]
        np.testing.assert_array_equal(call()["plain"][:32] * 2**24, np.ravel(words) >> 8 | 1)


def test_equal_seeds_give_equal_streams_and_nothing_else_does(start):
    call, same, other = start(seed=7), start(seed=7), start(seed=8)
    first, second = call(), call()
    np.testing.assert_equal([first, second], [same(), same()])
    for different in (second, other()):
        assert not any(np.array_equal(first[name], different[name]) for name in first)


@NEEDS_GPU
def test_the_gpu_draws_the_same_numbers(start):
    on_cpu, on_gpu = start(seed=7), start("cuda", seed=7)
    for _ in range(3):
        expected, got = on_cpu(), on_gpu()
        for name in expected:
            # A normal number goes through a logarithm and a cosine, whose last bits are the device's.
            tolerance = 1e-5 if name in ("normal", "wide", "twin", "other_twin") else 0
            np.testing.assert_allclose(got[name], expected[name], rtol=0, atol=tolerance, err_msg=name)


def test_threads_of_one_model_draw_apart(start):
    call = start()
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: call()["precise"][0], range(12)))) == 12


def normal_share(values):
    return (1 + np.vectorize(math.erf)(values / math.sqrt(2))) / 2


def test_distributions_and_independence(drawn):
    shares = np.float64(
        [
            *(drawn[name] for name in ("plain", "precise", "half")),
            (drawn["ranged"] + 3) / 8,
            normal_share((np.float64(drawn["normal"]) - 2) / 3),
            normal_share(drawn["wide"].ravel()),
        ]
    )
    assert shares.min() > 0 and shares.max() < 1
    # Kolmogorov's test, at a level of 1 in 10,000.
    assert abs(np.sort(shares) - (np.arange(COUNT) + 0.5) / COUNT).max() < 2.23 / math.sqrt(COUNT)
    both = np.vstack([shares, np.roll(shares, 1, axis=1)])
    assert abs(np.corrcoef(both) - np.eye(len(both))).max() < 4.5 / math.sqrt(COUNT)


def assert_shares(hits, chances):
    """Along the last axis. A chance of 0 or 1 is exact."""
    deviation = np.sqrt(chances * (1 - chances) / hits.shape[-1])
    assert (abs(hits.mean(axis=-1) - chances) <= 4.5 * deviation).all()


def test_discrete_distributions(drawn):
    assert_shares(drawn["coins"].reshape(-1, 4).T, np.float64(CHANCES[:4]))
    assert drawn["picks"].dtype == np.int32
    assert_shares(drawn["picks"][:, None] == np.arange(5)[:, None], WEIGHTS / WEIGHTS.sum(1, keepdims=True))
    assert_shares(drawn["mask"], 0.75)
    np.testing.assert_allclose(drawn["kept"], CHANCES * drawn["mask"] / 0.75, rtol=1e-6)


def test_iterations_draw_apart_and_nodes_of_one_seed_alike(drawn):
    assert len(np.unique(drawn["looped"])) == 4 * 4 * 5 and len(np.unique(drawn["scanned"])) == 3
    np.testing.assert_array_equal(drawn["twin"], drawn["other_twin"])


def test_the_interpreter_draws_the_same_numbers(tmp_path):
    graph = """g (float[n, 3] x) => (y, pick) {
        noise = RandomNormalLike(x)  y = Add(x, noise)  pick = Multinomial<sample_size = 2>(y)
    }"""
    report = program.run("verify", program.save(graph, tmp_path / "m.onnx"), "--session", "seed=3").stdout
    assert report.count("y: matches") == 2


@pytest.mark.parametrize(
    "node, reason",
    [
        ("RandomUniform<shape = [-1]>()", "negative"),
        ("RandomNormal()", "'shape' is missing"),
        ("RandomNormalLike<dtype = 7>(x)", "must be a float"),
        ("Multinomial<sample_size = 0>(x)", "sample_size"),
    ],
)
def test_invalid_nodes_are_refused(tmp_path, node, reason):
    onnx.save(program.parse(f"g (float[2, 2] x) => (y) {{ y = {node} }}"), tmp_path / "m.onnx")
    assert reason in program.refusal("inspect", tmp_path / "m.onnx")
