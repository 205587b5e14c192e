cmake_minimum_required(VERSION 3.22)
project(onnx2cpp VERSION 0.1.0 LANGUAGES CXX DESCRIPTION "Compiles ONNX models to self-contained C++ and CUDA headers")

include(cmake/onnx2cpp-models.cmake)

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests" ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
  endif()
elseif(ONNX2CPP_EXECUTABLE OR CMAKE_CROSSCOMPILING)
  # The parent runs a generator that is already built, and needs only the functions.
  return()
else()
  # A plain variable, which the parent doesn't see.
  set(BUILD_TESTING OFF)
endif()

if(BUILD_TESTING)
  set(cache "$ENV{XDG_CACHE_HOME}")
  if(NOT cache)
    set(cache "$ENV{HOME}/.cache")
  endif()
  find_program(ONNX2CPP_PYTHON python PATHS "${cache}/onnx2cpp/venv/bin" NO_DEFAULT_PATH
               DOC "A Python with the packages of scripts/support/requirements.txt, as scripts/test makes it")
endif()

option(ONNX2CPP_BATCHES "Compile several files at a time: quicker from scratch, slower after an edit" ON)

find_package(fmt REQUIRED)

# Gives a target of this project its language level, include root and warnings.
function(onnx2cpp_configure_target target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${onnx2cpp_SOURCE_DIR}>")
  # Contraction is off so that folded constants don't depend on the machine that built the generator.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_EXTENSIONS OFF)
endfunction()

# Compiles a target's sources some at a time, since most of a file's time goes to the headers that all share.
# So private names must differ within a folder.
function(onnx2cpp_compile_in_batches target)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY "${onnx2cpp_SOURCE_DIR}" OUTPUT_VARIABLE folder)
    cmake_path(GET folder PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER "${folder}" folder)
    math(EXPR seen_${folder} "${seen_${folder}} + 1")
    math(EXPR batch "(${seen_${folder}} - 1) / 15")
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${folder}_${batch})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${ONNX2CPP_BATCHES} UNITY_BUILD_MODE GROUP)
endfunction()

file(GLOB parts CONFIGURE_DEPENDS RELATIVE "${onnx2cpp_SOURCE_DIR}" */CMakeLists.txt)
foreach(folder IN ITEMS rmodel parser codegen cli python)
  if("${folder}/CMakeLists.txt" IN_LIST parts)
    add_subdirectory(${folder})
  endif()
endforeach()

if(PROJECT_IS_TOP_LEVEL AND TARGET onnx2cpp_cli)
  include(cmake/install.cmake)
endif()

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
