# One plug-in for each vendor. None links to Onefold, to DIOPI or to a vendor's toolkit.
add_library(diopi_hosting OBJECT
  binding.cpp composites.cpp context.cpp device.cpp elements.cpp host_functions.cpp invocation.cpp library.cpp
  memory.cpp plugin.cpp primitives.cpp reference.cpp trial.cpp)
target_compile_features(diopi_hosting PUBLIC cxx_std_20)
target_include_directories(diopi_hosting PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR})
target_link_libraries(diopi_hosting PUBLIC ${CMAKE_DL_LIBS})
set_target_properties(diopi_hosting PROPERTIES POSITION_INDEPENDENT_CODE ON)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
foreach(vendor ascend xpu)
  add_library(onefold_${vendor} MODULE ${vendor}.cpp)
  target_link_libraries(onefold_${vendor} PRIVATE diopi_hosting)
  target_link_options(onefold_${vendor} PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined)
  set_target_properties(onefold_${vendor} PROPERTIES LINK_DEPENDS ${exports})
endforeach()
