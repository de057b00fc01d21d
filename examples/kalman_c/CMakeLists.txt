cmake_minimum_required(VERSION 3.15)
project(tracker C)

find_package(kalman REQUIRED CONFIG PATHS "${CMAKE_SOURCE_DIR}/build")
add_executable(tracker main.c)
target_link_libraries(tracker PRIVATE kalman::kalman m)
