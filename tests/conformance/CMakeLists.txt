add_executable(interpret_case programs/interpret_case.cpp programs/exchange.cpp)
onnx2cpp_configure_target(interpret_case)
target_link_libraries(interpret_case PRIVATE onnx2cpp::codegen onnx2cpp::parser onnx2cpp::rmodel)
set_target_properties(interpret_case PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
