# The programs that run on the hosts. Each is installed, and also built into netplace, which ships it.
find_program(MUSL_GCC musl-gcc REQUIRED)
find_library(BEARSSL_ARCHIVE libbearssl.a REQUIRED)
find_library(BEARSSL_LIBRARY bearssl REQUIRED)
find_path(BEARSSL_INCLUDE bearssl.h REQUIRED)
target_link_libraries(netplace_core PUBLIC ${BEARSSL_LIBRARY})

netplace_sources(wire_sources prober/wire)
netplace_sources(agent_sources agent engines/tcp)
file(GLOB engine_sources CONFIGURE_DEPENDS engines/*.c)
file(GLOB_RECURSE agent_headers CONFIGURE_DEPENDS prober/wire/*.h agent/*.h engines/*.h)
list(APPEND agent_sources ${wire_sources} ${engine_sources})

# The distribution's BearSSL calls glibc's checked string functions, which differ from musl's plain
# ones only by a last argument.
function(netplace_static_agent file compiler)
    cmake_parse_arguments(PARSE_ARGV 2 "" "" "" "FLAGS;LIBRARIES;DEPENDS")
    add_custom_command(OUTPUT ${file} DEPENDS ${agent_sources} ${agent_headers} ${_DEPENDS}
        COMMAND ${compiler} -std=gnu17 -O2 -static -s ${NETPLACE_WARNINGS} -fstack-protector-strong
            -ffunction-sections -D_GNU_SOURCE -DNP_VERSION="${PROJECT_VERSION}"
            -I${PROJECT_SOURCE_DIR} ${_FLAGS} ${agent_sources} ${_LIBRARIES}
            -Wl,--gc-sections,--defsym=__memcpy_chk=memcpy,--defsym=__memset_chk=memset
            -Wl,--defsym=__memmove_chk=memmove -o ${file}
        COMMENT "Building the static agent with ${compiler}" COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

# musl comes without the kernel's headers, so the system's are searched last.
set(agent ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/netplace-agent)
netplace_static_agent(${agent} ${MUSL_GCC} LIBRARIES ${BEARSSL_ARCHIVE}
    FLAGS -idirafter ${BEARSSL_INCLUDE} -idirafter /usr/include
        -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
install(PROGRAMS ${agent} TYPE BIN)

# The same agent against the system's libc, for the sanitizers and the linter.
if(NETPLACE_TESTS)
    add_executable(netplace-agent-hosted ${agent_sources})
    target_link_libraries(netplace-agent-hosted PRIVATE ${BEARSSL_LIBRARY} m)
    target_sources(test_engines_meter PRIVATE engines/meter.c)
    add_executable(drive_agents tests/prober/drive_agents.c)
    target_link_libraries(drive_agents PRIVATE netplace_tested)
    set_target_properties(netplace-agent-hosted drive_agents PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
endif()

function(netplace_ship name machine file)
    netplace_embed(np_shipped_${name}_${machine} ${file})
    set_property(GLOBAL APPEND_STRING PROPERTY shipped "SHIPPED(${name}, ${machine})\n")
endfunction()

netplace_ship(agent ${CMAKE_SYSTEM_PROCESSOR} ${agent})

# The agent for arm64 hosts is built on demand, since its libraries are downloaded.
set(arm64 ${PROJECT_BINARY_DIR}/arm64)
set(arm64_musl ${arm64}/root/usr/lib/aarch64-linux-musl)
add_custom_command(OUTPUT ${arm64}/unpacked VERBATIM
    COMMAND ${PROJECT_SOURCE_DIR}/tools/arm64_libraries.sh ${arm64}
    COMMAND ${CMAKE_COMMAND} -E touch ${arm64}/unpacked)
netplace_static_agent(${arm64}/netplace-agent aarch64-linux-gnu-gcc DEPENDS ${arm64}/unpacked
    FLAGS -nostdinc -nostdlib -mno-outline-atomics
        -isystem${arm64}/root/usr/include/aarch64-linux-musl -iwithprefix include
        -idirafter${arm64}/root/usr/include -idirafter${arm64}/root/usr/include/aarch64-linux-gnu
        ${arm64_musl}/crt1.o ${arm64_musl}/crti.o
    LIBRARIES ${arm64}/root/usr/lib/aarch64-linux-gnu/libbearssl.a
        -Wl,--start-group ${arm64_musl}/libc.a -lgcc -Wl,--end-group ${arm64_musl}/crtn.o)
add_custom_target(agent-arm64 DEPENDS ${arm64}/netplace-agent)
option(NETPLACE_ARM64 "Also ship an agent for arm64 hosts" OFF)
if(NETPLACE_ARM64 AND NOT CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
    add_dependencies(netplace_core agent-arm64)
    netplace_ship(agent aarch64 ${arm64}/netplace-agent)
endif()

function(netplace_engine name)
    netplace_sources(own_sources engines/${name})
    add_executable(netplace-${name} ${own_sources} engines/worker/main.c ${wire_sources}
        ${engine_sources})
    if(NOT name STREQUAL rdma)
        target_sources(netplace-${name} PRIVATE engines/worker/round.c)
    endif()
    # Before 2.34, glibc kept threads and dlopen in libraries of their own.
    if(NOT name STREQUAL mpi AND NOT CMAKE_C_FLAGS MATCHES sanitize AND NOT NETPLACE_SANITIZE)
        target_sources(netplace-${name} PRIVATE engines/worker/old_glibc.c)
        target_compile_options(netplace-${name} PRIVATE -include engines/worker/old_glibc.h
            -ffunction-sections)
        target_link_libraries(netplace-${name} PRIVATE -Wl,--gc-sections,--wrap=__libc_start_main
            -Wl,--push-state,--no-as-needed,-l:libpthread.so.0,-l:libdl.so.2,--pop-state)
    endif()
    target_compile_definitions(netplace-${name} PRIVATE NP_PROGRAM="netplace-${name}")
    # Hosts need not have BearSSL.
    target_link_libraries(netplace-${name} PRIVATE ${ARGN} ${BEARSSL_ARCHIVE} m)
    # A run path that is padded for installing would make hosts search their working folder.
    set_target_properties(netplace-${name} PROPERTIES
        BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS netplace-${name} COMPONENT ${name})
    add_dependencies(netplace_core netplace-${name})
    netplace_ship(${name} ${CMAKE_SYSTEM_PROCESSOR} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/netplace-${name})
endfunction()

find_library(VERBS_LIBRARY ibverbs)
if(VERBS_LIBRARY)
    netplace_engine(rdma ${VERBS_LIBRARY})
else()
    message(NOTICE "Leaving out the RDMA engine: libibverbs-dev was not found")
endif()

pkg_check_modules(OPEN_MPI QUIET IMPORTED_TARGET ompi-c)
if(NOT NETPLACE_MPI)
    message(NOTICE "Leaving out the MPI engine: NETPLACE_MPI is off")
elseif(OPEN_MPI_FOUND)
    netplace_engine(mpi PkgConfig::OPEN_MPI)
else()
    message(NOTICE "Leaving out the MPI engine: Open MPI (libopenmpi-dev) was not found")
endif()

find_path(CUDA_INCLUDE cuda.h HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES include)
find_path(NCCL_INCLUDE nccl.h HINTS ENV NCCL_HOME ${CUDA_INCLUDE} PATH_SUFFIXES include)
if(NOT NETPLACE_NCCL)
    message(NOTICE "Leaving out the NCCL engine: NETPLACE_NCCL is off")
elseif(CUDA_INCLUDE AND NCCL_INCLUDE)
    add_library(gpu_headers INTERFACE)
    target_include_directories(gpu_headers SYSTEM INTERFACE ${CUDA_INCLUDE} ${NCCL_INCLUDE})
    netplace_engine(nccl gpu_headers)
    if(NETPLACE_TESTS)
        include(tests/engines/nccl.cmake)
    endif()
else()
    message(NOTICE "Leaving out the NCCL engine: cuda.h and nccl.h were not found "
        "(set CUDA_HOME and NCCL_HOME)")
endif()

# Programs built on another kind of machine, as in agent:aarch64:/path/to/netplace-agent.
set(NETPLACE_SHIP "" CACHE STRING "More programs to ship, each as agent|rdma|nccl|mpi:MACHINE:FILE")
foreach(entry ${NETPLACE_SHIP})
    string(REPLACE : ";" entry ${entry})
    netplace_ship(${entry})
endforeach()

get_property(shipped GLOBAL PROPERTY shipped)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/shipped.inc CONTENT "${shipped}")
set_source_files_properties(prober/launch/programs.c PROPERTIES
    INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/generated)
