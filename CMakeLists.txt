cmake_minimum_required(VERSION 3.18)
# Before anything can fail less clearly, tell a user of pip which system packages are missing.
if(SKBUILD)
  execute_process(COMMAND sh ${CMAKE_CURRENT_LIST_DIR}/cmake/install-packages --check compiler
                  RESULT_VARIABLE status ERROR_VARIABLE complaint)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${complaint}")
  endif()
endif()
project(Snug VERSION 0.1.0 LANGUAGES C)

option(SNUG_WERROR "Treat warnings as errors" OFF)
option(SNUG_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
option(SNUG_FUZZ "Build the fuzzing targets, sanitized; needs clang" OFF)
option(SNUG_TESTS "Build the tests" ON)
set(SNUG_PYTHON "" CACHE FILEPATH "A Python with pytest, NumPy and safetensors, for the tests")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Werror=switch -Wno-psabi)
if(SNUG_WERROR)
  add_compile_options(-Werror)
endif()
if(SNUG_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
if(SNUG_SANITIZE OR SNUG_FUZZ)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()
include_directories(${PROJECT_SOURCE_DIR})
include(cmake/Embed.cmake)

set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
# Static, so that the compiler and the Python extension need only the C library.
find_library(ZLIB_ARCHIVE NAMES libz.a z REQUIRED)
find_library(JANSSON_ARCHIVE NAMES libjansson.a jansson REQUIRED)
find_library(XXHASH_ARCHIVE NAMES libxxhash.a xxhash REQUIRED)
find_library(PCRE2_ARCHIVE NAMES libpcre2-8.a pcre2-8 REQUIRED)
find_library(UTF8PROC_ARCHIVE NAMES libutf8proc.a utf8proc REQUIRED)
find_path(JANSSON_INCLUDE_DIR jansson.h REQUIRED)
find_path(ZLIB_INCLUDE_DIR zlib.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_path(PCRE2_INCLUDE_DIR pcre2.h REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
include_directories(SYSTEM ${JANSSON_INCLUDE_DIR} ${ZLIB_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR}
                    ${PCRE2_INCLUDE_DIR} ${UTF8PROC_INCLUDE_DIR})

# A library of every C file in a folder and below it.
function(snug_library name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.c)
  # Only compiled models call OpenBLAS, so the compiler builds without it.
  list(FILTER sources EXCLUDE REGEX "/(core|runner)/blas/")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

snug_library(snug_runtime_core runtime/core Threads::Threads m)
snug_library(snug_runtime_cuda runtime/cuda snug_runtime_core ${CMAKE_DL_LIBS})
if(SNUG_TESTS)
  # Only compiled models use it. It is built here for the warnings, and for the linter.
  find_package(MPI REQUIRED COMPONENTS C)
  snug_library(snug_runtime_distributed runtime/distributed snug_runtime_cuda MPI::MPI_C)
endif()
snug_library(snug_io io snug_runtime_core ${JANSSON_ARCHIVE} ${ZLIB_ARCHIVE} Threads::Threads m)
snug_library(snug_runner runner snug_runtime_core snug_io ${PCRE2_ARCHIVE} ${UTF8PROC_ARCHIVE})

snug_library(snug_support support Threads::Threads)
snug_library(snug_ir ir snug_support snug_runtime_core snug_io m)
add_subdirectory(frontend)
snug_library(snug_passes passes snug_ir snug_runtime_core snug_io)
snug_library(snug_codegen codegen snug_ir snug_io ${XXHASH_ARCHIVE} ${CMAKE_DL_LIBS})

# The compiler carries the sources that programs link, and compiles them for each target.
file(GLOB_RECURSE runtime_files CONFIGURE_DEPENDS runtime/*.c runtime/*.h runtime/*.cuh
     runner/*.[ch] io/*.[ch])
snug_embed(snug_codegen runtime_files ${PROJECT_SOURCE_DIR} ${runtime_files})
include(cmake/Prebuilt.cmake)

snug_library(snug_compiler compiler snug_frontend snug_passes snug_codegen snug_runner)
snug_embed(snug_compiler jinja_files ${PROJECT_SOURCE_DIR}/compiler/text render.py)
target_compile_definitions(snug_compiler PUBLIC SNUG_VERSION="${PROJECT_VERSION}")

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(snug ${cli_sources})
file(GLOB page_files CONFIGURE_DEPENDS cli/report/page/web/*)
snug_embed(snug page_files ${PROJECT_SOURCE_DIR}/cli/report/page/web ${page_files})
target_link_libraries(snug PRIVATE snug_compiler snug_runner)
snug_embed(snug manual_files ${PROJECT_SOURCE_DIR}/cli manual.roff)
if(NOT SKBUILD)
  include(cmake/Install.cmake)
endif()

add_executable(pack-bench EXCLUDE_FROM_ALL bench/pack_bench.c)
target_link_libraries(pack-bench PRIVATE snug_passes)

# Python cannot load a sanitized extension.
if(SKBUILD OR (SNUG_TESTS AND NOT SNUG_SANITIZE))
  add_subdirectory(python)
endif()

if(SNUG_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(SNUG_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
