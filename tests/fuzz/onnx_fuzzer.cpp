// From the bytes of an ONNX file to a header. Most mutations change one field of the decoded model, since
// changing bytes rarely gets past the parser.
#include <onnx/onnx_pb.h>

#include <array>
#include <random>

#include "codegen/generate/generation.hpp"
#include "parser/parser.hpp"
#include "parser/wire.hpp"
#include "rmodel/ops/table.hpp"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace onnx2cpp {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  void mutate(onnx::ModelProto& model) {
    collect(model);
    const auto [message, field] = pick(fields_);
    const auto* reflection = message->GetReflection();
    const int size = field->is_repeated() ? reflection->FieldSize(*message, field) : 0;
    const int position = size == 0 ? -1 : static_cast<int>(below(static_cast<std::size_t>(size)));
    if (below(8) == 0)
      return size == 0 ? reflection->ClearField(message, field) : reflection->RemoveLast(message, field);
    if (size > 1 && below(8) == 0) return reflection->SwapElements(message, field, 0, position);
    set(*message, *field, below(6) == 0 ? -1 : position);
  }

 private:
  std::size_t below(std::size_t end) { return random_() % end; }
  template <class Items>
  typename Items::value_type pick(const Items& items) {
    return items[below(items.size())];
  }

  void collect(Message& message) {
    const auto* reflection = message.GetReflection();
    std::vector<const FieldDescriptor*> fields;
    reflection->ListFields(message, &fields);
    for (const FieldDescriptor* field : fields) {
      fields_.emplace_back(&message, field);
      if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING && !field->is_repeated())
        texts_.push_back(reflection->GetString(message, field));
      if (field->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE) continue;
      if (!field->is_repeated()) collect(*reflection->MutableMessage(&message, field));
      for (int position = 0; field->is_repeated() && position < reflection->FieldSize(message, field);
           ++position) {
        collect(*reflection->MutableRepeatedMessage(&message, field, position));
      }
    }
    if (auto* node = dynamic_cast<onnx::NodeProto*>(&message))
      texts_.insert(texts_.end(), node->output().begin(), node->output().end());
  }

  std::int64_t integer() {
    constexpr std::array<std::int64_t, 8> extremes{255,       65536,     INT32_MAX, INT32_MIN,
                                                   1LL << 40, 1LL << 62, INT64_MAX, INT64_MIN};
    return below(4) == 0 ? pick(extremes) : static_cast<std::int64_t>(below(below(2) == 0 ? 8 : 30)) - 3;
  }

  std::string text(const Message& message, const FieldDescriptor& field) {
    if (field.name() == "op_type") {
      const auto& operators = ops::operator_table().entries();
      return std::next(operators.begin(), static_cast<std::ptrdiff_t>(below(operators.size())))->first;
    }
    if (field.name() != "raw_data") return pick(texts_);
    std::string bytes = message.GetReflection()->GetString(message, &field);
    const std::int64_t value = integer();
    if (bytes.size() >= sizeof value)
      std::memcpy(&bytes[below(bytes.size() / sizeof value) * sizeof value], &value, sizeof value);
    return bytes;
  }

  /// A negative position appends to a repeated field.
  void set(Message& message, const FieldDescriptor& field, int position) {
    using Reflection = google::protobuf::Reflection;
    const Reflection& reflection = *message.GetReflection();
    const auto store = [&](auto single, auto replace, auto append, auto value) {
      if (!field.is_repeated()) return (reflection.*single)(&message, &field, value);
      return position < 0 ? (reflection.*append)(&message, &field, value)
                          : (reflection.*replace)(&message, &field, position, value);
    };
    switch (field.cpp_type()) {
      case FieldDescriptor::CPPTYPE_INT64:
        return store(&Reflection::SetInt64, &Reflection::SetRepeatedInt64, &Reflection::AddInt64, integer());
      case FieldDescriptor::CPPTYPE_INT32:
        return store(&Reflection::SetInt32, &Reflection::SetRepeatedInt32, &Reflection::AddInt32,
                     static_cast<std::int32_t>(integer()));
      case FieldDescriptor::CPPTYPE_FLOAT:
        return store(&Reflection::SetFloat, &Reflection::SetRepeatedFloat, &Reflection::AddFloat,
                     pick(std::array{0.0F, -1.0F, 0.5F, 1e30F, INFINITY, NAN}));
      case FieldDescriptor::CPPTYPE_STRING:
        return store(&Reflection::SetString, &Reflection::SetRepeatedString, &Reflection::AddString,
                     text(message, field));
      case FieldDescriptor::CPPTYPE_MESSAGE:
        if (position >= 0)
          reflection.AddMessage(&message, &field)
              ->CopyFrom(reflection.GetRepeatedMessage(message, &field, position));
        return;
      default: return;
    }
  }

  std::minstd_rand random_;
  std::vector<std::pair<Message*, const FieldDescriptor*>> fields_;
  std::vector<std::string> texts_{""};
};

}  // namespace
}  // namespace onnx2cpp

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most,
                                               unsigned seed) {
  onnx::ModelProto model;
  if (seed % 8 == 0 || !onnx2cpp::parser::try_decode({reinterpret_cast<const char*>(data), size}, model) ||
      !model.has_graph()) {
    return LLVMFuzzerMutate(data, size, most);
  }
  onnx2cpp::Mutator(seed).mutate(model);
  const std::size_t mutated = model.ByteSizeLong();
  return mutated <= most && model.SerializeToArray(data, static_cast<int>(mutated)) ? mutated : size;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace onnx2cpp;
  try {
    const RModel model = RModelParser_ONNX().parse_bytes({reinterpret_cast<const char*>(data), size});
    // The options that change the code vary with the input's length.
    const Options options{.name = "model",
                          .precision = size % 2 == 0 ? Precision::fp32 : Precision::fp16,
                          .gemm = static_cast<Gemm>(size % 3),
                          .c_api = true};
    codegen::Generation(model, options).emit("model.hxx");
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}
