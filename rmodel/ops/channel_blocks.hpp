#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "rmodel/ops/node_order.hpp"

namespace onnx2cpp::ops {

/// ONNX Runtime's nchwc operators keep channels in blocks of 8 or 16, as suits the processor that saved the
/// file. The file doesn't state which, though its sizes often tell.
class ChannelBlocks {
 public:
  ChannelBlocks(const Graph& graph, const NodeOrder& node_order, std::optional<int> chosen);

  /// Throws Refusal unless exactly one size fits.
  std::int64_t size() const;
  /// Whether it is a Reshape that only shows or hides a tensor's blocks, so that operands broadcast.
  bool regroups(const ROperator& source) const { return regroupings_.contains(&source); }

 private:
  /// By the name of each blocked tensor, its channels with their padding; 0 if unknown.
  using Blocked = std::map<std::string, std::int64_t>;

  void survey(const Graph& graph, const NodeOrder& node_order);
  std::int64_t survey_node(const Graph& graph, const ROperator& source, const Blocked& blocked);
  void keep_sizes(const auto& fits) {
    std::erase_if(sizes_, [&](std::int64_t size) { return !fits(size); });
  }

  std::optional<int> chosen_;
  std::set<std::int64_t> sizes_{8, 16};
  std::set<const ROperator*> regroupings_;
};

}  // namespace onnx2cpp::ops
