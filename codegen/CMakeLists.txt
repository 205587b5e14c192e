file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)

# The generator carries runtime/ and templates/ inside it, so that the program needs no file beside it.
file(GLOB_RECURSE embedded CONFIGURE_DEPENDS RELATIVE "${onnx2cpp_SOURCE_DIR}"
     "${onnx2cpp_SOURCE_DIR}/runtime/*.hpp" "${onnx2cpp_SOURCE_DIR}/runtime/*.cuh" "${onnx2cpp_SOURCE_DIR}/templates/*.in")
list(TRANSFORM embedded PREPEND "${onnx2cpp_SOURCE_DIR}/" OUTPUT_VARIABLE embedded_paths)
list(JOIN embedded "," embedded_names)
add_custom_command(
  OUTPUT embedded_files.cpp
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${onnx2cpp_SOURCE_DIR}" "-DNAMES=${embedded_names}" -DOUTPUT=embedded_files.cpp
          -P "${CMAKE_CURRENT_SOURCE_DIR}/text/embed_files.cmake"
  DEPENDS ${embedded_paths} text/embed_files.cmake
  COMMENT "Embedding runtime/ and templates/"
  VERBATIM)

add_library(onnx2cpp_codegen STATIC ${sources} "${CMAKE_CURRENT_BINARY_DIR}/embedded_files.cpp")
add_library(onnx2cpp::codegen ALIAS onnx2cpp_codegen)
onnx2cpp_configure_target(onnx2cpp_codegen)
onnx2cpp_compile_in_batches(onnx2cpp_codegen)
find_package(nlohmann_json REQUIRED)
target_link_libraries(onnx2cpp_codegen PUBLIC onnx2cpp_rmodel PRIVATE "$<BUILD_INTERFACE:nlohmann_json::nlohmann_json>")
set_source_files_properties(text/embedded.cpp PROPERTIES COMPILE_DEFINITIONS "ONNX2CPP_VERSION_TEXT=\"${onnx2cpp_VERSION}\"")
