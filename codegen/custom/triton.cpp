#include "codegen/custom/triton.hpp"

#include <elf.h>

#include <cstring>

namespace onnx2cpp::custom {
namespace {

constexpr int warp_threads = 32;

std::string triton_name(DType type) {
  if (type == DType::boolean) return "i1";
  if (type == DType::bfloat16) return "bf16";
  return fmt::format("{}{}", is_float(type) ? "fp" : is_signed_integer(type) ? "i" : "u", bit_width(type));
}

void refuse_special_launches(const Field& metadata) {
  if (const auto blocks = metadata.find("num_ctas"); blocks && blocks->integer() != 1)
    blocks->refuse("clusters aren't supported; compile with num_ctas=1");
  if (const auto together = metadata.find("launch_cooperative_grid"); together && together->flag())
    together->refuse("cooperative grids aren't supported");
  if (const auto descriptors = metadata.find("tensordesc_meta");
      descriptors && !descriptors->items(0, SIZE_MAX).empty()) {
    descriptors->refuse("tensor descriptors aren't supported; pass pointers");
  }
}

int count_scratch_pointers(const Field& metadata) {
  int count = 0;
  for (const char* key : {"global_scratch_size", "profile_scratch_size"}) {
    const std::optional<Field> bytes = metadata.find(key);
    if (bytes && bytes->integer() != 0) bytes->refuse("kernels that need scratch memory aren't supported");
    count += bytes ? 1 : 0;
  }
  return count;
}

bool is_whole_cubin(const std::string& code) {
  const auto holds = [&](std::uint64_t offset, std::uint64_t bytes) {
    return offset <= code.size() && bytes <= code.size() - offset;
  };
  Elf64_Ehdr header;
  if (!holds(0, sizeof header)) return false;
  std::memcpy(&header, code.data(), sizeof header);
  return header.e_machine == EM_CUDA &&
         holds(header.e_shoff, std::uint64_t{header.e_shnum} * header.e_shentsize) &&
         holds(header.e_phoff, std::uint64_t{header.e_phnum} * header.e_phentsize);
}

}  // namespace

GpuCode read_triton_metadata(const Field& metadata) {
  const Field backend = metadata["target"]["backend"];
  if (backend.text() != "cuda") backend.refuse("the kernel must be compiled for 'cuda'");
  refuse_special_launches(metadata);
  GpuCode code{TritonBinary{.name = metadata["name"].text(),
                            .architecture = static_cast<int>(metadata["target"]["arch"].integer(1, 9999)),
                            .scratch_pointers = count_scratch_pointers(metadata)}};
  code.block[0] = warp_threads * static_cast<int>(metadata["num_warps"].integer(1, 32));
  code.shared_bytes = static_cast<int>(metadata["shared"].integer(0, INT32_MAX));
  return code;
}

void check_triton_code(const TritonBinary& binary) {
  const bool is_cubin = binary.code.starts_with(ELFMAG);
  if (is_cubin ? !is_whole_cubin(binary.code) : binary.code.find(".target ") == std::string::npos)
    fail("it is neither a whole cubin nor PTX");
  const std::string mention = is_cubin ? ".text." + binary.name + '\0' : ".entry " + binary.name + "(";
  if (binary.code.find(mention) == std::string::npos)
    fail("it has no kernel '{}', which the metadata names", binary.name);
}

void apply_triton_type(const std::string& entry, Argument& argument) {
  const std::size_t colon = entry.find(':');
  const std::string type = entry.substr(0, colon);
  const bool is_whole_number = !argument.is_pointer && is_integer(argument.type);
  if (is_whole_number) {
    if (type != "i32" && type != "i64")
      fail("the argument is an integer: expected i32 or i64, not '{}'", type);
    argument.type = type == "i32" ? DType::int32 : DType::int64;
  } else if (const std::string wanted = (argument.is_pointer ? "*" : "") + triton_name(argument.type);
             type != wanted) {
    fail("the argument is {}, not '{}'", wanted, type);
  }
  if (colon == std::string::npos) return;
  if (entry.substr(colon) != ":16" || (!argument.is_pointer && !is_whole_number))
    fail("the only hint is ':16', on a pointer or an integer");
  argument.divisor = 16;
}

void apply_recorded_hints(const Field& metadata, GpuCode& code) {
  const std::optional<Field> signature = metadata.find("compiled_signature");
  if (!signature) return;
  const std::vector<Field> entries = signature->items(code.arguments.size(), code.arguments.size());
  for (std::size_t position = 0; position < entries.size(); ++position) {
    Argument& argument = code.arguments[position];
    const DType declared = argument.type;
    const std::string entry = entries[position].text();
    entries[position].within([&] { apply_triton_type(entry, argument); });
    if (argument.type != declared)
      entries[position].refuse(fmt::format("the kernel takes '{}', not {}", entry, triton_name(declared)));
  }
}

}  // namespace onnx2cpp::custom
