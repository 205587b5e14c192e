# The generator and the CMake functions need nothing else. The libraries, onnx2cpp::parser, onnx2cpp::codegen
# and onnx2cpp::rmodel, are there if fmt, OpenSSL and Protocol Buffers are; COMPONENTS libraries insists on them.
include("${CMAKE_CURRENT_LIST_DIR}/onnx2cpp-models.cmake")
if(NOT CMAKE_CXX_COMPILER_LOADED AND NOT CMAKE_SCRIPT_MODE_FILE)
  enable_language(CXX)
endif()

# A cross build may find a package whose program is for the target, and that has to name the host's.
if(NOT CMAKE_CROSSCOMPILING)
  include("${CMAKE_CURRENT_LIST_DIR}/onnx2cpp-program.cmake")
endif()

set(onnx2cpp_libraries_FOUND FALSE)
if(EXISTS "${CMAKE_CURRENT_LIST_DIR}/onnx2cpp-libraries.cmake" AND NOT CMAKE_CROSSCOMPILING)
  find_package(fmt QUIET)
  find_package(OpenSSL QUIET COMPONENTS Crypto)
  find_package(Protobuf QUIET)
  if(TARGET fmt::fmt AND TARGET OpenSSL::Crypto AND TARGET protobuf::libprotobuf)
    include("${CMAKE_CURRENT_LIST_DIR}/onnx2cpp-libraries.cmake")
    set(onnx2cpp_libraries_FOUND TRUE)
  endif()
endif()

foreach(_onnx2cpp_component IN LISTS onnx2cpp_FIND_COMPONENTS)
  if(onnx2cpp_FIND_REQUIRED_${_onnx2cpp_component} AND NOT onnx2cpp_${_onnx2cpp_component}_FOUND)
    set(onnx2cpp_FOUND FALSE)
    string(CONCAT onnx2cpp_NOT_FOUND_MESSAGE "No component '${_onnx2cpp_component}'. The only one is 'libraries', "
                  "which needs libfmt-dev, libprotobuf-dev, libssl-dev and libonnx-dev, and a native build.")
  endif()
endforeach()
