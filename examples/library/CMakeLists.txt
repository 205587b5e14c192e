cmake_minimum_required(VERSION 3.22)
project(onnx2cpp_library_example LANGUAGES CXX)

find_package(onnx2cpp REQUIRED)

# No parser is linked, and so no Protocol Buffers.
add_executable(make_header make_header.cpp)
target_link_libraries(make_header PRIVATE onnx2cpp::codegen)

add_custom_command(OUTPUT layer.hxx layer.rmodel COMMAND make_header DEPENDS make_header)
add_executable(use_header use_header.cpp layer.hxx)
target_include_directories(use_header PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_compile_features(use_header PRIVATE cxx_std_17)
