"""What a session allocates."""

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


PAIRS = range(20)
SIZED_MODELS = {
    # The longer x is, the less of the table is left.
    "falling": """g (float[n] x) => (y) <int64[1] end = {64}, int64[2] shape = {64, 4}> {
      table = ConstantOfShape<value = float[1] {0.5}>(shape)
      n = Shape(x)
      rest = Slice(table, n, end)
      flipped = Transpose(rest)
      gram = MatMul(rest, flipped)
      shares = Softmax<axis = 0>(gram)
      y = ReduceSum(shares)
    }""",
    # Each column of the shares adds up to 1, so y is the count.
    "spread": """g (int64 count) => (y) <int64 zero = {0}, int64 one = {1}, int64[1] last = {1}> {
      steps = Range(zero, count, one)
      reals = Cast<to = 1>(steps)
      row = Sin(reals)
      column = Unsqueeze(row, last)
      flipped = Transpose(column)
      gram = MatMul(column, flipped)
      shares = Softmax<axis = 0>(gram)
      y = ReduceSum(shares)
    }""",
    "pairs": f"""g ({", ".join(f"float x{k}" for k in PAIRS)}) => ({", ".join(f"y{k}" for k in PAIRS)}) {{
      {" ".join(f"y{k} = Neg(x{k})" for k in PAIRS)}
    }}""",
}


def test_working_memory_follows_the_call_and_reserve_covers_all_smaller_ones(tmp_path):
    for name, text in SIZED_MODELS.items():
        bound = ["--max", "steps=2000"] if name == "spread" else []
        program.run(program.save(text, tmp_path / f"{name}.onnx"), "-o", tmp_path / f"{name}.hxx", *bound)
    shell("cc", "-c", f"-I{REPOSITORY}", ALLOCATION_COUNTER, "-o", "counter.o", cwd=tmp_path)
    source = REPOSITORY / "tests/header/working_memory.cpp"
    flags = ["-std=c++17", "-O0", *STRICT, "-I.", f"-I{REPOSITORY}"]
    shell("g++", *flags, source, "counter.o", "-o", "working_memory", cwd=tmp_path)
    assert shell(tmp_path / "working_memory").stdout.splitlines() == [
        "0 allocations after reserve",
        "30 0 300 100 in under 1 MB",
        "2000 with 0 allocations",
        "".join(f"{-value} " for value in [20, *range(1, 20)]),
    ]


def test_reserve_knows_that_the_sides_of_a_reshape_share_its_elements(tmp_path):
    model = """g (float[n] x) => (y) <int64[1] two = {2}, int64[1] rest = {-1}, float half = {0.5}> {
      count = Shape(x)
      real = Cast<to = 1>(count)
      halved = Mul(real, half)
      rows = Cast<to = 7>(halved)
      shape = Concat<axis = 0>(rows, rest, two)
      grid = Reshape(x, shape)
      flat = Reshape(grid, rest)
      shares = Softmax(flat)
      y = ReduceMax(shares)
    }"""
    program.run(program.save(model, tmp_path / "net.onnx"), "-o", tmp_path / "net.hxx")
    (tmp_path / "main.cpp").write_text("""
        #include "net.hxx"
        #include "tests/support/allocations.h"
        int main() {
          net::Session().reserve(4000);
          return allocated_bytes() < 200000 ? 0 : 1;
        }""")
    shell("cc", "-c", f"-I{REPOSITORY}", ALLOCATION_COUNTER, "-o", "counter.o", cwd=tmp_path)
    shell("g++", "-std=c++17", *STRICT, f"-I{REPOSITORY}", "main.cpp", "counter.o", cwd=tmp_path)
    shell(tmp_path / "a.out")
