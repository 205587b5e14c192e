#include "rmodel/ir/traverse.hpp"

#include "rmodel/ir/context.hpp"
#include "tests/support/catch.hpp"

namespace onnx2cpp::ir {

TEST_CASE("walks of different kinds don't take each other's marks for their own") {
  const Context context;
  const Expr rows = new_dim(DimKind::free);
  const Expr row = index(0, rows);
  const Expr offset = row * 3 + rows;
  for (int round = 0; round < 4; ++round) {
    CHECK(post_order({offset}).size() == 5);
    CHECK(substitute_indices(offset, {2}) == rows + 6);
    CHECK(substitute(offset, {{rows, 1}}) == Expr(1));
  }
}

TEST_CASE("a rewrite meets each load once, even where its user simplifies to it") {
  const Context context;
  const Buffer* buffer = new_buffer(Role::input, DType::float32, {8}, "x");
  const Expr flag = new_dim(DimKind::free);
  const Expr value = select(flag < 3, load(buffer, {1}), load(buffer, {5}));
  const Expr shifted = rewrite(value, [&](Expr node) {
    return node == flag ? Expr(0) : node.op() == Op::load ? load(buffer, {node.operand(1) + 1}) : node;
  });
  CHECK(shifted == load(buffer, {2}));
}

}  // namespace onnx2cpp::ir
