cmake_minimum_required(VERSION 3.18)
project(mdmp_tests C Fortran)
find_package(mdmp REQUIRED)

add_executable(directives directives.c)
target_link_libraries(directives mdmp::mdmp_static)
add_executable(arrays checks.f90 arrays.f90)
target_link_libraries(arrays mdmp::fortran)
