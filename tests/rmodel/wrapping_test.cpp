#include "rmodel/ir/context.hpp"
#include "rmodel/ir/traverse.hpp"
#include "tests/support/catch.hpp"

namespace onnx2cpp::ir {

TEST_CASE("a hash of an index wraps as int64 does") {
  const Context context;
  constexpr std::uint64_t multiplier = 6364136223846793005U;
  constexpr std::uint64_t increment = 1442695040888963407U;
  const auto remainder = [](std::uint64_t value) {
    return (static_cast<std::int64_t>(value) % 1000 + 1000) % 1000;
  };
  for (const Expr extent : {Expr(100000), new_dim(DimKind::free)}) {
    const Expr position = index(0, extent);
    const Expr hash = position * multiplier + increment;
    const Expr power = position * position * position * position * position * 1001;
    for (const std::uint64_t at : {0U, 1U, 2U, 3U, 77777U}) {
      const std::uint64_t wrapped = at * multiplier + increment;
      CHECK(substitute_indices(hash < 0, {at}) == Expr(static_cast<std::int64_t>(wrapped) < 0));
      CHECK(substitute_indices(floor_mod(hash, 1000), {at}).as_int() == remainder(wrapped));
      CHECK(substitute_indices(floor_mod(power, 1000), {at}).as_int() ==
            remainder(at * at * at * at * at * 1001));
    }
  }
}

}  // namespace onnx2cpp::ir
