#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "rmodel/ops/node.hpp"

namespace onnx2cpp::ops {

/// Bounds that a size gets from its later use. A mask as long as the longest of some lengths has none by
/// itself, but must then fit the tensor that it masks.
class ImpliedBounds {
 public:
  /// A node, and the number of one of the sizes that it reads from data.
  using Site = std::pair<const ROperator*, std::size_t>;

  /// Lowers the rest of a graph on trial, with a generous bound for each size that lacks one, and reads the
  /// bounds from what it checks. If some size is left without, throws `refusal` with the others' --max added.
  void search(Builder& builder, const std::string& refusal, const std::function<void()>& lower_rest);

  /// Measures a value if its site has a bound, or a search is on. `tensor` is the name that --max takes.
  std::optional<Expr> measure(Builder& builder, Expr value, const Site& site, const std::string& tensor);

 private:
  struct OpenSize {
    Site site;
    std::string tensor;
    Expr dim;
  };

  std::optional<Expr> bound_from(Expr condition, Expr dim) const;

  std::map<Site, Expr> bounds_;
  std::vector<OpenSize> open_;
  bool is_searching_ = false;
};

}  // namespace onnx2cpp::ops
