find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# The commands that run a model compile the harness with the user's compiler, so the program carries its source.
file(GLOB harness_files CONFIGURE_DEPENDS RELATIVE "${onnx2cpp_SOURCE_DIR}" harness/*pp)
set(harness_entries "")
foreach(path IN LISTS harness_files ITEMS runtime/config.hpp runtime/half.hpp)
  file(READ "${onnx2cpp_SOURCE_DIR}/${path}" text)
  string(APPEND harness_entries "{\"${path}\", R\"embedded(${text})embedded\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${onnx2cpp_SOURCE_DIR}/${path}")
endforeach()
file(CONFIGURE OUTPUT harness_sources.inc CONTENT "@harness_entries@" @ONLY)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(onnx2cpp_cli ${sources})
add_executable(onnx2cpp::onnx2cpp ALIAS onnx2cpp_cli)
onnx2cpp_configure_target(onnx2cpp_cli)
onnx2cpp_compile_in_batches(onnx2cpp_cli)
set_target_properties(onnx2cpp_cli PROPERTIES
  OUTPUT_NAME onnx2cpp EXPORT_NAME onnx2cpp RUNTIME_OUTPUT_DIRECTORY "${onnx2cpp_BINARY_DIR}/bin")
target_include_directories(onnx2cpp_cli PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(onnx2cpp_cli PRIVATE onnx2cpp_codegen onnx2cpp_parser CLI11::CLI11 nlohmann_json::nlohmann_json)
# A large graph is millions of small blocks. mimalloc keeps them in order, where glibc scatters them over the
# caches: 20,000 nodes take half the time. The sanitizers have an allocator of their own.
find_library(ONNX2CPP_MIMALLOC mimalloc DOC "An allocator for the onnx2cpp program; OFF for the system's")
if(ONNX2CPP_MIMALLOC AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  target_link_libraries(onnx2cpp_cli PRIVATE "${ONNX2CPP_MIMALLOC}")
endif()
# Reading the command line takes no time, but optimizing CLI11 does.
set_source_files_properties(command_line.cpp PROPERTIES
  COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS "ONNX2CPP_VERSION=\"${onnx2cpp_VERSION}\"")

# Never built by default: it gives linters and editors the harness's compile command.
add_library(onnx2cpp_harness OBJECT EXCLUDE_FROM_ALL harness/main.cpp harness/race.cpp)
onnx2cpp_configure_target(onnx2cpp_harness)
