# libFuzzer programs. scripts/fuzz builds them with Clang and the sanitizers; no other build links them.
foreach(reader IN ITEMS capture custom onnx rmodel tensor weights)
  add_executable(${reader}_fuzzer EXCLUDE_FROM_ALL ${reader}_fuzzer.cpp)
  onnx2cpp_configure_target(${reader}_fuzzer)
  target_link_libraries(${reader}_fuzzer PRIVATE onnx2cpp::codegen onnx2cpp::parser)
  target_link_options(${reader}_fuzzer PRIVATE -fsanitize=fuzzer)
endforeach()

find_package(Protobuf REQUIRED)
target_include_directories(onnx_fuzzer SYSTEM PRIVATE "${ONNX_PROTO_INCLUDE_DIR}")
target_compile_definitions(onnx_fuzzer PRIVATE ONNX_NAMESPACE=onnx ONNX_ML=1)
target_link_libraries(onnx_fuzzer PRIVATE protobuf::libprotobuf)

find_package(nlohmann_json REQUIRED)
target_link_libraries(custom_fuzzer PRIVATE nlohmann_json::nlohmann_json)
