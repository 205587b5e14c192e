# libtrt_receiver.so: what Sionna Research Kit's nr_receiver_trt.c calls, without TensorRT. See docs/gnb.md.
cmake_minimum_required(VERSION 3.22)
project(oai_receiver LANGUAGES CXX)

set(MODEL "" CACHE FILEPATH "The kit's nrx_oai.onnx, or a model with its inputs and outputs")
set(PRECISION fp32 CACHE STRING "fp32, or fp16 for the GPU's tensor cores")
option(WITH_CUDA "Run on the GPU where there is one" OFF)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

find_package(onnx2cpp REQUIRED)

add_library(trt_receiver SHARED trt_receiver.cpp)
set(one_tile --shape rx_slot=1x288x13x1x2 --shape h_hat=1x432x1x1x2)
if(WITH_CUDA)
  onnx2cpp_add_model(receiver MODEL "${MODEL}" CUDA OPTIONS ${one_tile} --precision ${PRECISION})
  set_source_files_properties(trt_receiver.cpp PROPERTIES LANGUAGE CUDA)
else()
  onnx2cpp_add_model(receiver MODEL "${MODEL}" OPTIONS ${one_tile} --backend cpu)
endif()
target_link_libraries(trt_receiver PRIVATE receiver)
target_link_options(trt_receiver PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
