# What runs under qemu-user: the runner of the model tests, and the tests of the vector code. The
# target `aarch64` builds them.

find_program(SNUG_AARCH64_COMPILER aarch64-linux-gnu-gcc)
if(NOT SNUG_AARCH64_COMPILER)
  message(STATUS "There is no aarch64-linux-gnu-gcc, so aarch64 will not be tested")
  return()
endif()

set(qemu qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu)
set(compile ${SNUG_AARCH64_COMPILER} -std=gnu11 -D_GNU_SOURCE -ffp-contract=fast -Wall -Wextra
    -Wno-psabi $<$<BOOL:${SNUG_WERROR}>:-Werror> -I${PROJECT_SOURCE_DIR}
    -I${CMAKE_CURRENT_SOURCE_DIR})
file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/runtime/*.h ${PROJECT_SOURCE_DIR}/io/*.h
     ${PROJECT_SOURCE_DIR}/tests/unit/*.h *.h)

# Makes a file from FILES, with the cross compiler's other arguments in FLAGS.
function(cross_compile output)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "FILES;FLAGS")
  add_custom_command(OUTPUT ${output} COMMAND ${compile} ${given_FILES} ${given_FLAGS} -o ${output}
                     DEPENDS ${given_FILES} ${headers} COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

set(io sizes.c error.c tensor.c suggest.c literal.c)
list(TRANSFORM io PREPEND ${PROJECT_SOURCE_DIR}/io/)
cross_compile(runner FILES ${CMAKE_CURRENT_SOURCE_DIR}/runner.c ${io}
              FLAGS -ffunction-sections -Wl,--gc-sections -ldl)

get_target_property(core_sources snug_runtime_core SOURCES)
cross_compile(core.o FILES ${core_sources} FLAGS -O2 -r)

set(programs runner)
foreach(source ${width_tests} ${PROJECT_SOURCE_DIR}/tests/unit/flush_test.c)
  get_filename_component(name ${source} NAME_WE)
  cross_compile(${name}_aarch64 FILES ${source} ${CMAKE_CURRENT_BINARY_DIR}/core.o
                FLAGS -O2 -lm -pthread)
  snug_test(unit/${name}/aarch64 LABELS unit aarch64
            COMMAND ${qemu} ${CMAKE_CURRENT_BINARY_DIR}/${name}_aarch64)
  list(APPEND programs ${name}_aarch64)
endforeach()

# The same for a CPU that has the dot product of bytes.
string(REPLACE cortex-a72 cortex-a76 qemu "${qemu}")
set(dotprod -O2 -march=armv8.2-a+dotprod)
list(FILTER core_sources EXCLUDE REGEX ${kernels_without_dots})
cross_compile(core_dotprod.o FILES ${core_sources} FLAGS ${dotprod} -r)
foreach(source ${dot_tests})
  get_filename_component(name ${source} NAME_WE)
  cross_compile(${name}_dotprod FILES ${source} ${CMAKE_CURRENT_BINARY_DIR}/core_dotprod.o
                FLAGS ${dotprod} -lm -pthread)
  snug_test(unit/${name}/dotprod LABELS unit aarch64
            COMMAND ${qemu} ${CMAKE_CURRENT_BINARY_DIR}/${name}_dotprod)
  list(APPEND programs ${name}_dotprod)
endforeach()
add_custom_target(aarch64 ALL DEPENDS ${programs})
