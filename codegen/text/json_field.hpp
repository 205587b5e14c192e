#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "rmodel/support/input_file.hpp"

namespace onnx2cpp::codegen {

/// A JSON value that knows its place, such as "operators[0].cpu". Asking it for what it isn't throws an Error
/// that names the place.
class Field {
 public:
  /// Also refuses an object that has a key twice.
  static Field parse(const std::string& text);

  /// Refuses any other key.
  void allow(const std::vector<std::string>& known) const;
  Field operator[](const std::string& key) const;
  /// Empty if the key is absent or null.
  std::optional<Field> find(const std::string& key) const;
  std::vector<Field> items(std::size_t least, std::size_t most) const;

  /// Of an object.
  std::vector<std::string> keys() const;

  bool is_text() const;
  bool is_integer() const;
  std::string text() const;
  std::int64_t integer(std::int64_t least = INT64_MIN, std::int64_t most = INT64_MAX) const;
  float real() const;
  bool flag() const;

  [[noreturn]] void refuse(const std::string& cause) const;
  /// Runs an action, and adds this place to any Error.
  template <class Action>
  auto within(const Action& action) const {
    return concerning(place_, action);
  }

 private:
  Field(std::shared_ptr<const nlohmann::json> value, std::string place)
      : value_(std::move(value)), place_(std::move(place)) {}

  void expect(bool holds, const char* kind) const;

  std::shared_ptr<const nlohmann::json> value_;  ///< Shares the whole document.
  std::string place_;
};

}  // namespace onnx2cpp::codegen
