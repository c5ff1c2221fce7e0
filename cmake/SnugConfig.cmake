# What `find_package(Snug)` loads: the compiler as the target Snug::snug, and
#
#   snug_add_model(<target> <model> [STATIC | SHARED | EXECUTABLE] [EXCLUDE_FROM_ALL]
#                  [NAME <prefix>] [RANDOM_WEIGHTS] [WEIGHTS <file>...]
#                  [OPTIONS <word>...] [DEPENDS <file or target>...])
#
# It makes an imported <target>, which <target>_compile builds. The compiler itself reports which
# files it has read, so imports, shards and external data need no listing. See install.md.

if(CMAKE_VERSION VERSION_LESS 3.20)
  set(Snug_FOUND FALSE)
  set(Snug_NOT_FOUND_MESSAGE "Snug needs CMake 3.20 or later, to follow a model's imports")
  return()
endif()
cmake_policy(VERSION 3.20...3.25)

include("${CMAKE_CURRENT_LIST_DIR}/SnugTargets.cmake")

# A static library does not say what it needs, so that follows from the compiler's options.
function(_snug_link_dependencies target options)
  set(libraries m ${CMAKE_DL_LIBS} -pthread)
  if("--distributed" IN_LIST options)
    find_package(MPI REQUIRED COMPONENTS C)
    list(APPEND libraries ${MPI_C_LIBRARIES})
    if(options MATCHES "--target[=;]cuda")
      list(APPEND libraries -l:libnccl.so.2)
    endif()
  endif()
  # Whether a model calls OpenBLAS can depend on the machine, so the linker decides.
  find_library(SNUG_OPENBLAS openblas)
  mark_as_advanced(SNUG_OPENBLAS)
  if(SNUG_OPENBLAS)
    list(APPEND libraries -Wl,--push-state,--as-needed,-lopenblas,--pop-state)
  endif()
  # Likewise for the tokenizer's libraries, from which it takes only what is called.
  find_library(SNUG_PCRE2 libpcre2-8.a)
  find_library(SNUG_UTF8PROC libutf8proc.a)
  mark_as_advanced(SNUG_PCRE2 SNUG_UTF8PROC)
  if(SNUG_PCRE2 AND SNUG_UTF8PROC)
    list(APPEND libraries ${SNUG_PCRE2} ${SNUG_UTF8PROC})
  endif()
  set_property(TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES ${libraries})
endfunction()

# Declares the target, and sets `outputs` and the options in `emit` that make them.
function(_snug_declare target kind name)
  if(kind STREQUAL "EXECUTABLE")
    set(location "${CMAKE_CURRENT_BINARY_DIR}/${target}")
    add_executable(${target} IMPORTED GLOBAL)
    set(outputs "${location}" PARENT_SCOPE)
    set(emit -o "${location}" PARENT_SCOPE)
  else()
    set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}_library")
    set(STATIC_file "${folder}/lib${name}.a")
    set(SHARED_file "${folder}/lib${name}.so")
    set(location "${${kind}_file}")
    file(MAKE_DIRECTORY "${folder}")
    add_library(${target} ${kind} IMPORTED GLOBAL)
    set_target_properties(${target} PROPERTIES
      INTERFACE_INCLUDE_DIRECTORIES "${folder}" IMPORTED_SONAME "lib${name}.so")
    set(outputs "${STATIC_file}" "${SHARED_file}" "${folder}/${name}.h" PARENT_SCOPE)
    set(emit --emit lib -o "${STATIC_file}" PARENT_SCOPE)
  endif()
  set_property(TARGET ${target} PROPERTY IMPORTED_LOCATION "${location}")
endfunction()

# Sets `inputs`, the files that are known before compiling, and `words`, the options that read them.
function(_snug_inputs model weights)
  get_filename_component(inputs "${model}" ABSOLUTE)
  set(words "${inputs}")
  foreach(path IN LISTS weights)
    get_filename_component(path "${path}" ABSOLUTE)
    list(APPEND words --weights "${path}")
    if(NOT IS_DIRECTORY "${path}")
      list(APPEND inputs "${path}")
    endif()
  endforeach()
  set(inputs "${inputs}" PARENT_SCOPE)
  set(words "${words}" PARENT_SCOPE)
endfunction()

function(snug_add_model target model)
  cmake_parse_arguments(PARSE_ARGV 2 given "STATIC;SHARED;EXECUTABLE;RANDOM_WEIGHTS;EXCLUDE_FROM_ALL"
                        "NAME" "WEIGHTS;OPTIONS;DEPENDS")
  if(DEFINED given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "snug_add_model does not know '${given_UNPARSED_ARGUMENTS}'; "
                        "the compiler's options follow OPTIONS")
  endif()
  set(kinds ${ARGN})
  list(FILTER kinds INCLUDE REGEX "^(STATIC|SHARED|EXECUTABLE)$")
  if(kinds MATCHES ";")
    message(FATAL_ERROR "snug_add_model takes only one of STATIC, SHARED and EXECUTABLE")
  elseif(NOT kinds)
    set(kinds STATIC)
  endif()

  _snug_inputs("${model}" "${given_WEIGHTS}")
  set(name ${target})
  if(DEFINED given_NAME)
    set(name ${given_NAME})
    list(APPEND words --name ${name})
  endif()
  if(given_RANDOM_WEIGHTS)
    list(APPEND words --random-weights)
  endif()
  if(CMAKE_C_COMPILER)
    set(compiler "${CMAKE_C_COMPILER}")
    if(CMAKE_C_COMPILER_ARG1) # As in CC="ccache gcc".
      set(compiler "'${compiler}' ${CMAKE_C_COMPILER_ARG1}")
    endif()
    list(APPEND words --cc "${compiler}")
  endif()
  _snug_declare(${target} ${kinds} ${name})
  if(kinds STREQUAL "STATIC")
    _snug_link_dependencies(${target} "${given_OPTIONS}")
  endif()

  set(depfile "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${target}.snug.d")
  # For Make, CMake adds each depfile to those before it, so an import that has been deleted would
  # keep the model out of date for ever. Without its record, it reads only the last.
  set(forget "")
  if(CMAKE_GENERATOR MATCHES "Makefiles")
    set(forget COMMAND "${CMAKE_COMMAND}" -E rm -f
        "CMakeFiles/${target}_compile.dir/compiler_depend.internal")
  endif()
  add_custom_command(OUTPUT ${outputs}
    ${forget}
    COMMAND Snug::snug compile ${words} ${given_OPTIONS} ${emit} --depfile "${depfile}"
    DEPENDS Snug::snug ${inputs} ${given_DEPENDS}
    DEPFILE "${depfile}"
    COMMENT "Compiling the model ${target}"
    VERBATIM)
  set(all ALL)
  if(given_EXCLUDE_FROM_ALL)
    set(all "")
  endif()
  # After DEPENDS, the executable's path would stand for its target.
  add_custom_target(${target}_compile ${all} SOURCES ${outputs})
  add_dependencies(${target} ${target}_compile)
endfunction()
