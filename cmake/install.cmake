# What `cmake --install` and CPack put in place. The component `program` is the generator with its CMake
# functions, and `libraries` is the C++ library with its public headers.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/onnx2cpp")
set(include_folder "${CMAKE_INSTALL_INCLUDEDIR}/onnx2cpp")

install(TARGETS onnx2cpp_cli EXPORT onnx2cpp-program COMPONENT program)
install(EXPORT onnx2cpp-program NAMESPACE onnx2cpp:: DESTINATION "${package_folder}" COMPONENT program)
write_basic_package_version_file(onnx2cpp-config-version.cmake COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(FILES cmake/onnx2cpp-config.cmake cmake/onnx2cpp-models.cmake cmake/onnx2cpp-plugins.cmake
              cmake/oai-demapper.map cmake/oai-receiver.map
              "${onnx2cpp_BINARY_DIR}/onnx2cpp-config-version.cmake"
        DESTINATION "${package_folder}" COMPONENT program)
install(FILES LICENSE TYPE DOC COMPONENT program)

foreach(library IN ITEMS rmodel parser codegen)
  set_target_properties(onnx2cpp_${library} PROPERTIES EXPORT_NAME ${library})
  install(TARGETS onnx2cpp_${library} EXPORT onnx2cpp-libraries COMPONENT libraries
          INCLUDES DESTINATION "${include_folder}")
endforeach()
install(EXPORT onnx2cpp-libraries NAMESPACE onnx2cpp:: DESTINATION "${package_folder}" COMPONENT libraries)
foreach(header IN ITEMS codegen/generate.hpp codegen/options.hpp parser/parser.hpp rmodel/graph/dtype.hpp
                        rmodel/graph/error.hpp rmodel/graph/rmodel.hpp rmodel/graph/storage.hpp
                        rmodel/graph/lineage.hpp rmodel/graph/tensor_data.hpp)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION "${include_folder}/${folder}" COMPONENT libraries)
endforeach()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The onnx2cpp developers")
set(CPACK_RESOURCE_FILE_LICENSE "${onnx2cpp_SOURCE_DIR}/LICENSE")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_SOURCE_IGNORE_FILES "/\\.git/" "^${onnx2cpp_SOURCE_DIR}/build")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "g++, cmake")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libfmt-dev, libonnx-dev, libopenblas-dev, libprotobuf-dev, libssl-dev")
include(CPack)
