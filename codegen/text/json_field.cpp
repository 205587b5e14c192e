#include "codegen/text/json_field.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "rmodel/support/suggestion.hpp"

namespace onnx2cpp::codegen {

using Json = nlohmann::json;

Field Field::parse(const std::string& text) {
  constexpr int deepest = 32;
  std::vector<std::set<std::string>> open_objects;
  const auto watch = [&](int depth, Json::parse_event_t event, const Json& value) {
    if (depth > deepest) fail("its values nest more than {} deep", deepest);
    if (event == Json::parse_event_t::object_start) open_objects.emplace_back();
    if (event == Json::parse_event_t::object_end) open_objects.pop_back();
    if (event == Json::parse_event_t::key && !open_objects.back().insert(value.get<std::string>()).second)
      fail("an object has the key '{}' twice", value.get<std::string>());
    return true;
  };
  // The parser would take this for the end.
  if (text.find('\0') != std::string::npos) fail("it isn't JSON: it holds a zero byte");
  try {
    return {std::make_shared<const Json>(Json::parse(text, watch)), ""};
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail("it isn't JSON: {}", message.substr(message.find("] ") + 2));
  }
}

void Field::refuse(const std::string& cause) const {
  fail("{}{}{}", place_, place_.empty() ? "" : ": ", cause);
}

void Field::expect(bool holds, const char* kind) const {
  if (!holds) refuse(fmt::format("expected {}, but found this JSON type: {}", kind, value_->type_name()));
}

std::vector<std::string> Field::keys() const {
  expect(value_->is_object(), "an object");
  std::vector<std::string> names;
  for (auto member = value_->begin(); member != value_->end(); ++member) names.push_back(member.key());
  return names;
}

void Field::allow(const std::vector<std::string>& known) const {
  for (const std::string& key : keys()) {
    if (std::ranges::count(known, key) == 0)
      refuse(fmt::format("the key '{}' is unknown{}", key, suggestion(key, known)));
  }
}

std::optional<Field> Field::find(const std::string& key) const {
  expect(value_->is_object(), "an object");
  const auto member = value_->find(key);
  if (member == value_->end() || member->is_null()) return std::nullopt;
  return Field({value_, &*member}, place_.empty() ? key : place_ + "." + key);
}

Field Field::operator[](const std::string& key) const {
  std::optional<Field> member = find(key);
  if (!member) refuse(fmt::format("the key '{}' is missing", key));
  return *std::move(member);
}

std::vector<Field> Field::items(std::size_t least, std::size_t most) const {
  expect(value_->is_array(), "an array");
  if (value_->size() < least || value_->size() > most)
    refuse(fmt::format("expected {} to {} items, but found {}", least, most, value_->size()));
  std::vector<Field> fields;
  for (const Json& item : *value_)
    fields.push_back(Field({value_, &item}, fmt::format("{}[{}]", place_, fields.size())));
  return fields;
}

bool Field::is_text() const { return value_->is_string(); }
bool Field::is_integer() const { return value_->is_number_integer(); }

std::string Field::text() const {
  expect(is_text(), "a string");
  const auto& text = value_->get_ref<const std::string&>();
  if (text.find('\0') != std::string::npos) refuse("a string can't hold a zero byte");
  return text;
}

std::int64_t Field::integer(std::int64_t least, std::int64_t most) const {
  expect(value_->is_number(), "an integer");
  if (!is_integer()) refuse("expected an integer of 64 bits, with no point or exponent");
  const bool fits = !value_->is_number_unsigned() || value_->get<std::uint64_t>() <= INT64_MAX;
  if (!fits || value_->get<std::int64_t>() < least || value_->get<std::int64_t>() > most)
    refuse(fmt::format("expected an integer from {} to {}", least, most));
  return value_->get<std::int64_t>();
}

float Field::real() const {
  expect(value_->is_number(), "a number");
  if (std::abs(value_->get<double>()) > FLT_MAX) refuse("the number is too large for a float32");
  return value_->get<float>();
}

bool Field::flag() const {
  expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

}  // namespace onnx2cpp::codegen
