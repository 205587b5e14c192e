# A project outside onnx2cpp, as yours would be. scripts/demo builds and runs it.
cmake_minimum_required(VERSION 3.22)
project(demapper_example LANGUAGES CXX)

set(MODEL "${CMAKE_CURRENT_SOURCE_DIR}/demapper.onnx" CACHE FILEPATH "A 16-QAM demapper")
option(WITH_CUDA "Also run on the GPU" OFF)

find_package(onnx2cpp REQUIRED)

add_executable(simulate simulate.cpp)
if(WITH_CUDA)
  onnx2cpp_add_model(demapper MODEL "${MODEL}" CUDA OPTIONS --demapper)
  set_source_files_properties(simulate.cpp PROPERTIES LANGUAGE CUDA)
else()
  onnx2cpp_add_model(demapper MODEL "${MODEL}" OPTIONS --demapper)
endif()
target_link_libraries(simulate PRIVATE demapper)
