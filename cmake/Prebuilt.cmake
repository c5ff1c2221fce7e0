# Compiles the part of the runtime that is the same for every model and CPU, and puts its objects
# into the compiler as `prebuilt_files`. They become part of users' programs, so they get the flags
# that those do, and none of this build's.

set(program_flags -std=gnu11 -D_GNU_SOURCE -O2 -ffp-contract=fast -fno-math-errno -Wno-psabi -fPIC
    -fno-plt -fvisibility=hidden -ffunction-sections -fdata-sections)
list(JOIN program_flags " " joined)
target_compile_definitions(snug_codegen PRIVATE "COMPILE_FLAGS=\"${joined}\"")

set(portable ${runtime_files})
list(FILTER portable EXCLUDE REGEX "/(core/kernels|(core|runner)/blas|runtime/distributed)/")
set(headers ${portable})
list(FILTER headers INCLUDE REGEX "\\.h$")
list(FILTER portable INCLUDE REGEX "\\.c$")
set(includes ${JANSSON_INCLUDE_DIR} ${ZLIB_INCLUDE_DIR} ${PCRE2_INCLUDE_DIR} ${UTF8PROC_INCLUDE_DIR})
list(REMOVE_DUPLICATES includes)
list(TRANSFORM includes PREPEND -I)

set(objects "")
foreach(path IN LISTS portable)
  file(RELATIVE_PATH source ${PROJECT_SOURCE_DIR} ${path})
  set(object ${PROJECT_BINARY_DIR}/prebuilt/${source}.o)
  get_filename_component(folder ${object} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${CMAKE_C_COMPILER_LAUNCHER} ${CMAKE_C_COMPILER} ${program_flags} -iquote . ${includes}
            -c ${source} -o ${object}
    DEPENDS ${path} ${headers}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMENT "Prebuilding ${source}"
    VERBATIM)
  list(APPEND objects ${object})
endforeach()
snug_embed(snug_codegen prebuilt_files ${PROJECT_BINARY_DIR}/prebuilt ${objects})
