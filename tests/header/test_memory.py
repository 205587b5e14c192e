"""A session that is called for a long time."""

from tests.support import program
from tests.support.toolchain import ALLOCATION_COUNTER, REPOSITORY, STRICT, shell

MODEL = """g (float[n, m] x, int64[1] row) => (y, places) {
  flipped = Transpose(x)
  gram = MatMul(x, flipped)
  shares = Softmax(gram)
  y = Gather(shares, row)
  places = NonZero(x)
}"""


def test_a_million_calls_at_changing_sizes_take_no_more_memory(tmp_path):
    program.run(program.save(MODEL, tmp_path / "net.onnx"), "-o", tmp_path / "net.hxx")
    shell("cc", "-c", f"-I{REPOSITORY}", ALLOCATION_COUNTER, "-o", "counter.o", cwd=tmp_path)
    source = REPOSITORY / "tests/header/many_calls.cpp"
    flags = ["-std=c++17", "-O1", *STRICT, "-I.", f"-I{REPOSITORY}"]
    shell("g++", *flags, source, "counter.o", "-o", "many_calls", cwd=tmp_path)
    # glibc counts the freed blocks in a thread's cache as held.
    done = shell(tmp_path / "many_calls", environment={"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"})
    assert done.stdout == "0 allocations by run, 1000 errors, 0 more bytes held\n"
