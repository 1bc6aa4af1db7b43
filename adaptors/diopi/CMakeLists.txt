file(GLOB sources CONFIGURE_DEPENDS *.cpp families/*.cpp)
add_library(diopi_impl SHARED ${sources})
target_link_libraries(diopi_impl PRIVATE onefold)
target_compile_options(diopi_impl PRIVATE -fno-semantic-interposition -fvisibility-inlines-hidden)
# A formula runs once for each set of shapes, so its code is better small than fast.
file(GLOB formulas CONFIGURE_DEPENDS families/*.cpp)
set_source_files_properties(${formulas} PROPERTIES COMPILE_OPTIONS -Og)
set_source_files_properties(call.cpp PROPERTIES COMPILE_DEFINITIONS "ONEFOLD_VERSION=\"${PROJECT_VERSION}\"")

# The host's functions stay undefined until a process loads the library.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(diopi_impl PRIVATE LINKER:--version-script=${exports})
set_target_properties(diopi_impl PROPERTIES LINK_DEPENDS ${exports} INSTALL_RPATH "$ORIGIN")
install(TARGETS diopi_impl onefold LIBRARY DESTINATION lib COMPONENT diopi)
