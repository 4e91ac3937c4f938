cmake_minimum_required(VERSION 3.18)
project(cpu LANGUAGES CXX CUDA)

find_package(Threads REQUIRED)
add_executable(app main.cu cases.cpp)
target_compile_options(app PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-mcx16>)
target_link_libraries(app Threads::Threads)
