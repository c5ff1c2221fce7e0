# The Python package. pip installs the component `python`. Any other build gets the same package
# in its folder python/, for PYTHONPATH.

find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  set(complaint "The Python package needs Python 3.11 or later with its headers (python3-dev).")
  if(SKBUILD)
    message(FATAL_ERROR "${complaint}")
  endif()
  message(WARNING "${complaint} It is left out, with its tests.")
  return()
endif()

set_target_properties(snug_runner snug_io snug_runtime_core PROPERTIES
  POSITION_INDEPENDENT_CODE ON)

set(package ${CMAKE_CURRENT_BINARY_DIR}/snug)
file(GLOB sources CONFIGURE_DEPENDS native/*.c)
add_library(snug_python MODULE ${sources})
set_target_properties(snug_python PROPERTIES
  OUTPUT_NAME _native PREFIX "" SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package}
  C_VISIBILITY_PRESET hidden)
target_compile_definitions(snug_python PRIVATE SNUG_VERSION="${PROJECT_VERSION}")
target_link_libraries(snug_python PRIVATE Python::Module snug_runner ${CMAKE_DL_LIBS})
# native/module.c explains the second.
target_link_options(snug_python PRIVATE LINKER:--exclude-libs,ALL LINKER:--wrap=stdin)
add_dependencies(snug_python snug)

if(SKBUILD)
  install(TARGETS snug_python DESTINATION snug COMPONENT python)
  # The command is a copy, since a wheel holds no links and a script would have to start Python.
  install(TARGETS snug DESTINATION snug/bin COMPONENT python)
  install(TARGETS snug DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
else()
  file(MAKE_DIRECTORY ${package}/bin)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/snug ${package}/bin/snug SYMBOLIC)
  file(GLOB files CONFIGURE_DEPENDS snug/*.py snug/*.pyi snug/py.typed)
  foreach(file ${files})
    get_filename_component(name ${file} NAME)
    file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
  endforeach()
endif()
