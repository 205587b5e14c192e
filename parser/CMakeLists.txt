find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(Protobuf REQUIRED)
# Only ONNX's message classes are used. Its CMake package would also load its schemas and a C interface.
find_path(ONNX_PROTO_INCLUDE_DIR onnx/onnx_pb.h REQUIRED)
find_library(ONNX_PROTO_LIBRARY onnx_proto REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(onnx2cpp_parser STATIC ${sources})
add_library(onnx2cpp::parser ALIAS onnx2cpp_parser)
onnx2cpp_configure_target(onnx2cpp_parser)
onnx2cpp_compile_in_batches(onnx2cpp_parser)
target_include_directories(onnx2cpp_parser SYSTEM PRIVATE "${ONNX_PROTO_INCLUDE_DIR}")
target_compile_definitions(onnx2cpp_parser PRIVATE ONNX_NAMESPACE=onnx ONNX_ML=1)
target_link_libraries(onnx2cpp_parser PUBLIC onnx2cpp_rmodel
                      PRIVATE "${ONNX_PROTO_LIBRARY}" protobuf::libprotobuf OpenSSL::Crypto)
