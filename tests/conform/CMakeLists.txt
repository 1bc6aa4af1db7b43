add_library(renamed_sample OBJECT ${PROJECT_SOURCE_DIR}/plugins/sample/sample.c)
target_compile_definitions(renamed_sample PRIVATE onefold_plugin=sample_plugin)
target_compile_options(renamed_sample PRIVATE -ffp-contract=off)
target_include_directories(renamed_sample PUBLIC ${PROJECT_SOURCE_DIR}/include)
set_target_properties(renamed_sample PROPERTIES POSITION_INDEPENDENT_CODE ON)

find_package(GTest REQUIRED)
add_executable(samples_test samples_test.cpp)
target_link_libraries(samples_test PRIVATE onefold GTest::gtest_main)
target_compile_options(samples_test PRIVATE -O0)
add_test(NAME samples COMMAND samples_test)

# Runs the function test_<test> of checks.cmake.
function(add_conform_test name test plugin)
  add_test(NAME conform_${name} COMMAND ${CMAKE_COMMAND}
    -DTEST=${test} -DCONFORM=$<TARGET_FILE:onefold-conform> -DPLUGIN=$<TARGET_FILE:${plugin}>
    -DHEADERS=${PROJECT_SOURCE_DIR}/include/onefold/ops -DWORK=${CMAKE_CURRENT_BINARY_DIR}/${name} ${ARGN}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/checks.cmake)
endfunction()

foreach(test sample_passes sample_passes_all every_operator verdicts arguments opencl)
  add_conform_test(${test} ${test} onefold_sample)
endforeach()
set_tests_properties(conform_sample_passes_all PROPERTIES LABELS full)

foreach(fault wrong_value overrun zero_dim idle changed_operand error crash lax_composite never_equal)
  add_library(faulty_${fault} MODULE faulty.c)
  target_compile_definitions(faulty_${fault} PRIVATE FAULT=${fault})
  target_link_libraries(faulty_${fault} PRIVATE renamed_sample m)
  add_conform_test(${fault} ${fault} faulty_${fault})
endforeach()
