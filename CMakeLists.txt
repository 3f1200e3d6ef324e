cmake_minimum_required(VERSION 3.22)
project(netplace VERSION 0.1.0 LANGUAGES C)

option(NETPLACE_TESTS "Build the tests" OFF)
option(NETPLACE_MPI "Build the MPI engine, if Open MPI is found" ON)
option(NETPLACE_NCCL "Build the NCCL engine, if CUDA and NCCL are found" ON)
option(NETPLACE_WERROR "Treat warnings as errors" OFF)
option(NETPLACE_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME main)
include(GNUInstallDirs)

set(NETPLACE_WARNINGS -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
    -Wno-missing-field-initializers $<$<BOOL:${NETPLACE_WERROR}>:-Werror>)
# Fused multiply-adds would let a seed give different placements on different processors.
add_compile_options(${NETPLACE_WARNINGS} -ffp-contract=off -fno-math-errno
    -fno-semantic-interposition)
add_compile_definitions(_GNU_SOURCE NP_VERSION="${PROJECT_VERSION}"
    GLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_72 GLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_72)
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
add_link_options(LINKER:--as-needed)
if(NETPLACE_SANITIZE)
    add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
        -fno-omit-frame-pointer)
    add_link_options(-fsanitize=address,undefined)
endif()

find_package(PkgConfig REQUIRED)
find_package(OpenMP REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET gio-2.0>=2.72 libcjson libcrypto libcurl
    libmicrohttpd libpq libxml-2.0 sqlite3 yaml-0.1)

function(netplace_sources out)
    list(TRANSFORM ARGN APPEND /*.c)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
    set(${out} ${sources} PARENT_SCOPE)
endfunction()

# Everything below the command line, compiled once for the program and the tests.
netplace_sources(core_sources base matrix sql prober placer cloud report ops api library server)
add_library(netplace_core OBJECT ${core_sources})
target_link_libraries(netplace_core PUBLIC PkgConfig::LIBRARIES ${CSV_LIBRARY} OpenMP::OpenMP_C m)

include(cmake/embed.cmake)
include(cmake/commands.cmake)
netplace_sources(cli_sources cli)
add_executable(netplace ${cli_sources} ${COMMAND_TABLE})
target_link_libraries(netplace PRIVATE netplace_core)
install(TARGETS netplace)

if(NETPLACE_TESTS)
    enable_testing()
    include(cmake/tests.cmake)
endif()

# What a part needs beyond its C files: programs of its own, embedded files, installed files.
file(GLOB parts CONFIGURE_DEPENDS cmake/parts/*.cmake)
foreach(part ${parts})
    include(${part})
endforeach()
