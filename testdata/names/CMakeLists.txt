cmake_minimum_required(VERSION 3.18)
project(names LANGUAGES CUDA)

add_executable(names names.cu)
