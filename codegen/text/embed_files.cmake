# Writes OUTPUT, which defines embedded_files() over the comma-separated NAMES under ROOT.
string(REPLACE "," ";" names "${NAMES}")
file(WRITE "${OUTPUT}" "#include \"codegen/text/embedded.hpp\"\n"
     "const std::map<std::string_view, std::string_view>& onnx2cpp::codegen::embedded_files() {\n"
     "  static const std::map<std::string_view, std::string_view> files{\n")
foreach(name IN LISTS names)
  file(READ "${ROOT}/${name}" text)
  file(APPEND "${OUTPUT}" "{\"${name}\", R\"embedded_file(${text})embedded_file\"},\n")
endforeach()
file(APPEND "${OUTPUT}" "  };\n  return files;\n}\n")
