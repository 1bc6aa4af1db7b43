# A plug-in needs one header, and does not link to Onefold.
add_library(onefold_sample MODULE sample.c)
target_compile_features(onefold_sample PRIVATE c_std_11)
target_compile_options(onefold_sample PRIVATE -ffp-contract=off)
target_include_directories(onefold_sample PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(onefold_sample PRIVATE m)
