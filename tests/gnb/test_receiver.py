"""examples/oai_receiver, called as the kit calls it, against ONNX Runtime."""

import ctypes
from ctypes import c_float, c_size_t, c_uint32, c_void_p

import numpy as np
import pytest

from tests.gnb.receiver_reference import DMRS_SUBCARRIERS, DMRS_SYMBOLS, Reference
from tests.support import program, toolchain
from tests.support.toolchain import REPOSITORY, shell

# Has the receiver's signature, and copies each of a tile's samples and pilots into some LLR. Half of the LLRs
# come from the other end of the tile, which shows the mirrored part.
PROBE = """g (float[1,n,13,1,2] rx_slot, float[1,m,1,1,2] h_hat, float[1,1] active_dmrs_ports,
              int32[1,3] dmrs_ofdm_pos, int32[1,6] dmrs_subcarrier_pos) => (float[1,4,1,288,13] output_1)
    <int64[1] last = {-1}, int64[1] beyond = {-999}, int64[1] one = {1}, int64[1] flat = {7488},
     int64[2] pilots_pad = {0, 6624}, int64[5] shape = {1, 4, 1, 288, 13}> {
      reversed = Slice(rx_slot, last, beyond, one, last)
      samples = Reshape(reversed, flat)
      pilots = Reshape(h_hat, last)
      repeated = Pad<mode = "wrap">(pilots, pilots_pad)
      direct = Reshape(rx_slot, flat)
      mixed = Add(direct, repeated)
      joined = Concat<axis = 0>(samples, mixed)
      shaped = Reshape(joined, shape)
      output_1 = Mul(shaped, active_dmrs_ports)
    }"""


class Receiver:
    def __init__(self, model, folder, flags):
        shell("cmake", "--install", program.BUILD, "--prefix", folder / "prefix", "--component", "program")
        settings = [f"-DCMAKE_PREFIX_PATH={folder}/prefix", f"-DMODEL={model}", "-DCMAKE_BUILD_TYPE=None"]
        settings.append(f"-DCMAKE_CXX_FLAGS={flags} {' '.join(toolchain.STRICT)}")
        shell("cmake", "-S", REPOSITORY / "examples/oai_receiver", "-B", folder / "build", *settings)
        shell("cmake", "--build", folder / "build")
        self.path = folder / "build/libtrt_receiver.so"
        self.library = ctypes.CDLL(str(self.path))
        self.library.trt_receiver_init.restype = c_void_p
        self.context = c_void_p(self.library.trt_receiver_init(1))
        assert self.context
        self.expected = Reference(model).decode

    def decode(self, symbols, estimates, norm_scale, antennas=1, dmrs_symbols=DMRS_SYMBOLS):
        guarded = np.full((len(symbols) + 1, 13, 4), 0x5A5A, np.int16)
        self.library.trt_receiver_decode(
            *(self.context, None, np.int16([1]).ctypes, c_size_t(1)),
            *(symbols.ctypes, c_size_t(len(symbols)), c_size_t(13), c_size_t(antennas), c_float(norm_scale)),
            *(
                estimates.ctypes,
                c_size_t(estimates.size // 2),
                dmrs_symbols.ctypes,
                c_size_t(dmrs_symbols.size),
            ),
            *(DMRS_SUBCARRIERS.ctypes, c_size_t(6 * dmrs_symbols.size), guarded.ctypes, c_uint32(4)),
        )
        assert (guarded[-1] == 0x5A5A).all()
        return guarded[:-1]


def slot(blocks):
    """16-QAM through a channel that turns with frequency: the gNB's symbols, estimates and norm_scale."""
    random = np.random.default_rng(blocks)
    count = 12 * blocks
    channel = 60 * np.exp(0.02j * np.arange(count))[:, None]
    received = channel * (random.choice([-3, -1, 1, 3], (count, 13, 2)) @ [1, 1j])
    pilots = np.sqrt(10) * channel[::2].T.repeat(3, axis=0)
    symbols, estimates = (
        np.ascontiguousarray(
            np.stack([values.real, values.imag], -1) + random.normal(0, 15, (*values.shape, 2)), np.int16
        )
        for values in (received, pilots)
    )
    return symbols, estimates, np.float32(1 / np.sqrt(2 * np.mean((symbols / 256) ** 2)))


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probe")
    return Receiver(program.save(PROBE, folder / "probe.onnx"), folder, "-O1")


def test_every_allocation_gets_its_own_samples_and_pilots(probe):
    for blocks in range(1, 274):
        arguments = slot(blocks)
        np.testing.assert_allclose(
            probe.decode(*arguments), probe.expected(*arguments), atol=1, err_msg=f"{blocks} PRBs"
        )


def test_the_public_receiver_matches_onnx_runtime(tmp_path):
    receiver = Receiver(toolchain.public_model("receiver"), tmp_path, "-O2 -march=native")
    for blocks in (1, 24, 51, 273):
        arguments = slot(blocks)
        np.testing.assert_allclose(receiver.decode(*arguments), receiver.expected(*arguments), atol=1)


def test_large_llrs_saturate(probe):
    symbols, estimates, _ = slot(3)
    llrs = probe.decode(symbols, estimates, 512)
    assert (llrs.min(), llrs.max()) == (-32767, 32767)
    np.testing.assert_array_equal(llrs, probe.expected(symbols, estimates, 512))


def test_a_silent_slot_gets_zeros(probe):
    symbols, estimates, _ = slot(2)
    assert not probe.decode(0 * symbols, estimates, np.inf).any()


def test_what_the_model_cannot_take_gets_zeros_and_one_message(probe, capfd):
    symbols, estimates, norm_scale = slot(2)
    assert not probe.decode(symbols, estimates, norm_scale, antennas=2).any()
    assert not probe.decode(symbols, estimates[:1], norm_scale, dmrs_symbols=np.int32([2])).any()
    assert not probe.decode(symbols, estimates, norm_scale, dmrs_symbols=np.int32([2, 7, 13])).any()
    assert capfd.readouterr().err.count("LLRs are 0") == 1


def test_a_context_works_after_shutdown(probe):
    before = probe.decode(*slot(2))
    probe.library.trt_receiver_shutdown()
    np.testing.assert_array_equal(probe.decode(*slot(2)), before)


def test_it_exports_only_the_four_functions(probe):
    names = {f"trt_receiver_{name}" for name in ("configure", "init", "shutdown", "decode")}
    assert toolchain.exported_names(probe.path) == names
