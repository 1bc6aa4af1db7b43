# The component "library": the shared library, its headers, and what find_package and pkg-config read.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/onefold)
install(TARGETS onefold EXPORT onefold LIBRARY COMPONENT library INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/onefold TYPE INCLUDE COMPONENT library)
install(EXPORT onefold NAMESPACE onefold:: FILE onefoldConfig.cmake DESTINATION ${package_dir} COMPONENT library)

# Programs written against a release keep working in every later one.
write_basic_package_version_file(onefoldConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/onefoldConfigVersion.cmake DESTINATION ${package_dir} COMPONENT library)

# Relative to the file itself, so that `cmake --install --prefix` and moving the tree both work.
file(RELATIVE_PATH headers_from_library ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/onefold.pc.in onefold.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/onefold.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT library)
