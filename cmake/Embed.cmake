# snug_embed(<target> <symbol> <base folder> <files...>)
#
# Adds `const EmbeddedFile <symbol>[]` (support/embedded.h) to a target. Files may be given
# relative to the base folder, and are named relative to it. The assembler reads their bytes, so
# size costs no build time. At build time this file runs again, as the script that writes the table.

function(snug_embed target symbol base)
  get_filename_component(base "${base}" ABSOLUTE)
  set(names "")
  set(paths "")
  foreach(file IN LISTS ARGN)
    get_filename_component(path "${file}" ABSOLUTE BASE_DIR "${base}")
    file(RELATIVE_PATH name "${base}" "${path}")
    list(APPEND paths "${path}")
    list(APPEND names "${name}")
  endforeach()
  string(REPLACE ";" "|" names "${names}")
  set(output "${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c")
  add_custom_command(
    OUTPUT "${output}"
    COMMAND "${CMAKE_COMMAND}" "-DSYMBOL=${symbol}" "-DBASE=${base}" "-DNAMES=${names}"
            "-DOUTPUT=${output}" -P "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
    DEPENDS ${paths} "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
    COMMENT "Embedding ${symbol}"
    VERBATIM)
  target_sources(${target} PRIVATE "${output}")
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  string(REPLACE "|" ";" names "${NAMES}")
  set(texts "")
  set(rows "")
  set(number 0)
  foreach(name IN LISTS names)
    set(label "${SYMBOL}_${number}")
    file(SIZE "${BASE}/${name}" length)
    string(APPEND texts
      "__asm__(\".pushsection .rodata\\n${label}: .incbin \\\"${BASE}/${name}\\\"\\n\"\n"
      "        \".byte 0\\n.popsection\");\n"
      "extern const char ${label}[] __attribute__((visibility(\"hidden\")));\n")
    string(APPEND rows "    {\"${name}\", ${label}, ${length}},\n")
    math(EXPR number "${number} + 1")
  endforeach()
  file(WRITE "${OUTPUT}"
    "// Written by cmake/Embed.cmake.\n#include \"support/embedded.h\"\n\n${texts}\n"
    "const EmbeddedFile ${SYMBOL}[] = {\n${rows}    {NULL, NULL, 0},\n};\n")
endif()
