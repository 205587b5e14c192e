# onnx2cpp_add_model, and what the gNB's plugins share with it: docs/cmake.md is the manual.
#
# Each command is a macro around a function, because a language can only be enabled in a directory's own scope.
cmake_policy(PUSH)
cmake_policy(VERSION 3.22)

macro(onnx2cpp_add_model)
  _onnx2cpp_enable_languages(${ARGN})
  _onnx2cpp_add_model(${ARGN})
endmacro()

macro(_onnx2cpp_enable_languages)
  if(NOT CMAKE_CXX_COMPILER_LOADED)
    enable_language(CXX)
  endif()
  cmake_parse_arguments(_onnx2cpp "CUDA" "" "" ${ARGN})
  if(_onnx2cpp_CUDA AND NOT CMAKE_CUDA_COMPILER_LOADED)
    if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
      # Runs on Orin as it is, and on later GPUs from its PTX. nvcc's own default is older than our kernels.
      set(CMAKE_CUDA_ARCHITECTURES 80 CACHE STRING "CUDA architectures")
    endif()
    enable_language(CUDA)
  endif()
endmacro()

# The functions below read their caller's parsed arguments, arg_*.

function(_onnx2cpp_check_arguments command)
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "${command}: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  list(REMOVE_ITEM arg_KEYWORDS_MISSING_VALUES OPTIONS)
  if(arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "${command}: ${arg_KEYWORDS_MISSING_VALUES} needs a value")
  endif()
  if(NOT arg_MODEL)
    message(FATAL_ERROR "${command}: MODEL <file> is required")
  endif()
  if(";${arg_OPTIONS}" MATCHES ";--(name|weights|c-api|oai-demapper|oai-receiver|depfile)(=|;|$)")
    message(FATAL_ERROR "${command}: OPTIONS can't hold --${CMAKE_MATCH_1}, because CMake must know the files "
                        "that are written. Use NAME, WEIGHTS, C_API or onnx2cpp_add_oai_demapper and its like.")
  endif()
endfunction()

function(_onnx2cpp_find_generator result)
  if(NOT ONNX2CPP_EXECUTABLE AND TARGET onnx2cpp::onnx2cpp)
    set(${result} onnx2cpp::onnx2cpp PARENT_SCOPE)
    return()
  endif()
  find_program(ONNX2CPP_EXECUTABLE onnx2cpp NO_CMAKE_FIND_ROOT_PATH NO_CMAKE_PATH NO_CMAKE_SYSTEM_PATH
               DOC "The generator, built for this machine")
  if(NOT EXISTS "${ONNX2CPP_EXECUTABLE}")
    message(FATAL_ERROR "Set ONNX2CPP_EXECUTABLE to the full path of an onnx2cpp program that runs on this "
                        "machine. It is now: ${ONNX2CPP_EXECUTABLE}")
  endif()
  set(${result} "${ONNX2CPP_EXECUTABLE}" PARENT_SCOPE)
endfunction()

# Adds the rule that writes <folder>/<name>.hxx and `outputs`.
function(_onnx2cpp_generate folder name outputs options)
  _onnx2cpp_find_generator(generator)
  cmake_path(ABSOLUTE_PATH arg_MODEL NORMALIZE OUTPUT_VARIABLE model)
  set(header "${folder}/${name}.hxx")
  set(products OUTPUT "${header}" ${outputs})
  if(arg_WEIGHTS AND "--swappable" IN_LIST arg_OPTIONS)
    # After retraining only the weights are new. Make would touch any other OUTPUT, and so recompile it.
    list(REMOVE_ITEM outputs "${arg_WEIGHTS}")
    set(products OUTPUT "${arg_WEIGHTS}" BYPRODUCTS "${header}" ${outputs})
  endif()
  add_custom_command(
    ${products}
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
    COMMAND "${generator}" "${model}" -o "${header}" --depfile "${header}.d" --quiet ${options} ${arg_OPTIONS}
    DEPENDS "${generator}" "${model}"
    DEPFILE "${header}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Generating ${name}.hxx"
    VERBATIM)
endfunction()

function(_onnx2cpp_link_blas target scope)
  if(NOT arg_BLAS AND NOT ";${arg_OPTIONS};" MATCHES ";--gemm[;=]library;")
    return()
  endif()
  find_library(ONNX2CPP_CBLAS_LIBRARY NAMES openblas cblas blas DOC "A library with cblas_sgemm")
  find_path(ONNX2CPP_CBLAS_INCLUDE_DIR cblas.h PATH_SUFFIXES openblas DOC "The folder of cblas.h")
  if(NOT ONNX2CPP_CBLAS_LIBRARY OR NOT ONNX2CPP_CBLAS_INCLUDE_DIR)
    message(FATAL_ERROR "${target} needs CBLAS: install libopenblas-dev, or set ONNX2CPP_CBLAS_LIBRARY and "
                        "ONNX2CPP_CBLAS_INCLUDE_DIR")
  endif()
  target_compile_definitions(${target} ${scope} ONNX2CPP_USE_CBLAS)
  target_include_directories(${target} SYSTEM ${scope} "${ONNX2CPP_CBLAS_INCLUDE_DIR}")
  target_link_libraries(${target} ${scope} "${ONNX2CPP_CBLAS_LIBRARY}")
  if(arg_CUDA)
    find_package(CUDAToolkit REQUIRED)
    target_compile_definitions(${target} ${scope} ONNX2CPP_USE_CUBLAS)
    target_link_libraries(${target} ${scope} CUDA::cublas)
  endif()
endfunction()

# Without a -m flag, a library that holds a model would run at SSE2's speed everywhere.
function(_onnx2cpp_default_isa result)
  get_directory_property(inherited COMPILE_OPTIONS)
  string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
  set(flags " ${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${type}} ${CMAKE_CUDA_FLAGS};${inherited}")
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$" AND NOT flags MATCHES "[ ;=,:]-m"
     AND NOT ";${arg_OPTIONS}" MATCHES ";--isa(=|;)")
    set(${result} ${${result}} --isa avx2,avx512 PARENT_SCOPE)
  endif()
endfunction()

# For a target whose one source, a generated one, compiles the model.
function(_onnx2cpp_compile_source target source)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_features(${target} PRIVATE cxx_std_17)
  # Debug or no build type means no optimization, and a model that is many times slower. A level in the flags stands.
  set(language CXX)
  if(arg_CUDA)
    set(language CUDA)
  endif()
  if(NOT " ${CMAKE_${language}_FLAGS}" MATCHES "[ =,]-O")
    target_compile_options(${target} PRIVATE "$<$<OR:$<CONFIG:>,$<CONFIG:Debug>>:-O2>")
  endif()
  if(arg_CUDA)
    set_source_files_properties("${source}" PROPERTIES LANGUAGE CUDA)
    target_compile_features(${target} PRIVATE cuda_std_17)
    # The CPU kernels are in this file too, and should get the SIMD width that the project chose for C++.
    separate_arguments(flags UNIX_COMMAND "${CMAKE_CXX_FLAGS}")
    list(FILTER flags INCLUDE REGEX "^-m")
    if(CMAKE_CUDA_COMPILER_ID STREQUAL "NVIDIA")
      list(TRANSFORM flags PREPEND "-Xcompiler=")
    endif()
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
  endif()
endfunction()

function(_onnx2cpp_add_model target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "BLAS;C_API;CUDA" "MODEL;NAME;WEIGHTS" "OPTIONS")
  _onnx2cpp_check_arguments(onnx2cpp_add_model)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.onnx2cpp")
  set(name ${target})
  set(outputs "")
  set(options "")
  if(arg_NAME)
    set(name ${arg_NAME})
  elseif(arg_C_API)
    string(MAKE_C_IDENTIFIER ${target} name)
  endif()
  if(arg_NAME OR arg_C_API)
    list(APPEND options --name ${name})
  endif()
  if(arg_WEIGHTS)
    cmake_path(ABSOLUTE_PATH arg_WEIGHTS BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}" NORMALIZE)
    cmake_path(GET arg_WEIGHTS PARENT_PATH weights_folder)
    file(MAKE_DIRECTORY "${weights_folder}")
    list(APPEND outputs "${arg_WEIGHTS}")
    list(APPEND options --weights "${arg_WEIGHTS}")
  endif()

  if(arg_C_API)
    list(APPEND outputs "${folder}/${name}.h" "${folder}/${name}.cpp")
    list(APPEND options --c-api)
    _onnx2cpp_default_isa(options)
    add_library(${target} STATIC "${folder}/${name}.cpp" ${arg_WEIGHTS})
    _onnx2cpp_compile_source(${target} "${folder}/${name}.cpp")
    set(scope PUBLIC)
  else()
    add_library(${target} INTERFACE "${folder}/${name}.hxx" ${arg_WEIGHTS})
    target_compile_features(${target} INTERFACE cxx_std_17)
    if(arg_CUDA)
      target_compile_features(${target} INTERFACE cuda_std_17)
    endif()
    set(scope INTERFACE)
  endif()
  _onnx2cpp_generate("${folder}" ${name} "${outputs}" "${options}")
  target_include_directories(${target} ${scope} "$<BUILD_INTERFACE:${folder}>")
  _onnx2cpp_link_blas(${target} ${scope})
endfunction()

include("${CMAKE_CURRENT_LIST_DIR}/onnx2cpp-plugins.cmake")

cmake_policy(POP)
