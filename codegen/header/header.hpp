#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "codegen/header/compilation.hpp"
#include "rmodel/support/output_files.hpp"

namespace onnx2cpp::codegen {

struct Header {
  OutputFile::Contents text;
  std::vector<std::byte> weights_file;  ///< Empty unless `options.weights` is set.
  std::string fingerprint;              ///< 16 hexadecimal digits.
  bool may_call_cblas = false;
  bool may_call_cublas = false;
};

Header emit_header(const Compilation& compilation);

}  // namespace onnx2cpp::codegen
