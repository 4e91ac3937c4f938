cmake_minimum_required(VERSION 3.18)
project(touch LANGUAGES CXX CUDA)

add_executable(whole main.cpp touch.cu)

add_library(parts STATIC touch.cu mark.cu)
target_compile_definitions(parts PRIVATE SEPARATE)
set_target_properties(parts PROPERTIES CUDA_SEPARABLE_COMPILATION ON CUDA_RESOLVE_DEVICE_SYMBOLS ON)
add_executable(separate main.cpp)
target_link_libraries(separate parts)
