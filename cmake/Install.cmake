# What `cmake --install` copies, and the Debian package that `cpack` makes of it. No installed file
# knows its prefix, so the tree can be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(data ${CMAKE_INSTALL_DATADIR})
set(CMAKE_SKIP_INSTALL_ALL_DEPENDENCY ON) # Packing must not build the tests.

install(TARGETS snug EXPORT SnugTargets)

install(EXPORT SnugTargets NAMESPACE Snug:: DESTINATION ${data}/cmake/Snug)
write_basic_package_version_file(SnugConfigVersion.cmake
  COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
install(FILES cmake/SnugConfig.cmake ${PROJECT_BINARY_DIR}/SnugConfigVersion.cmake
        DESTINATION ${data}/cmake/Snug)

# The compiler prints its own manual page, which takes a machine that runs it.
if(NOT CMAKE_CROSSCOMPILING)
  add_custom_command(TARGET snug POST_BUILD COMMAND snug --manual > snug.1
                     BYPRODUCTS snug.1 VERBATIM)
  install(FILES ${PROJECT_BINARY_DIR}/snug.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()
install(FILES README.md DESTINATION ${data}/doc/snug)
install(DIRECTORY docs examples DESTINATION ${data}/doc/snug PATTERN __pycache__ EXCLUDE)

install(FILES share/completions/snug.bash DESTINATION ${data}/bash-completion/completions
        RENAME snug)
install(FILES share/completions/snug.fish DESTINATION ${data}/fish/vendor_completions.d)
# Under /usr, Debian's zsh looks only in the second.
foreach(folder site-functions vendor-completions)
  install(FILES share/completions/snug.zsh DESTINATION ${data}/zsh/${folder} RENAME _snug)
endforeach()
install(DIRECTORY share/vim/ DESTINATION ${data}/vim/vimfiles)
install(DIRECTORY share/textmate DESTINATION ${data}/snug)

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_NAME snug)
set(CPACK_PACKAGE_CONTACT "Unspecified" CACHE STRING "The maintainer that the Debian package names")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "ahead-of-time compiler for tensor programs")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "\
Snug turns a model in its own language or in ONNX into an executable or a C
library, for a CPU or a CUDA GPU, with all its memory planned in advance.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Besides the libraries that the compiler loads, what it takes to compile a model. OpenBLAS is the
# default only on a CPU without AVX2, and Make builds a folder of sources.
set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "gcc | clang, libc6-dev, binutils, libjansson-dev, zlib1g-dev, libpcre2-dev, libutf8proc-dev")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libopenblas-dev, make, python3-jinja2")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake, libopenmpi-dev, openmpi-bin")
include(CPack)
