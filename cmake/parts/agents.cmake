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

# musl comes without the kernel's headers, so the system's are searched last. The distribution's
# BearSSL calls glibc's checked string functions, which differ only by a last argument.
set(agent ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/netplace-agent)
add_custom_command(OUTPUT ${agent} DEPENDS ${agent_sources} ${agent_headers}
    COMMAND ${MUSL_GCC} -std=gnu17 -O2 -static -s ${NETPLACE_WARNINGS} -fstack-protector-strong
        -ffunction-sections -D_GNU_SOURCE -DNP_VERSION="${PROJECT_VERSION}" -I${PROJECT_SOURCE_DIR}
        -idirafter ${BEARSSL_INCLUDE} -idirafter /usr/include
        -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE} ${agent_sources} ${BEARSSL_ARCHIVE}
        -Wl,--gc-sections,--defsym=__memcpy_chk=memcpy,--defsym=__memset_chk=memset
        -Wl,--defsym=__memmove_chk=memmove -o ${agent}
    COMMENT "Building the static agent" COMMAND_EXPAND_LISTS VERBATIM)
install(PROGRAMS ${agent} TYPE BIN)

# The same agent against the system's libc, for the sanitizers and the linter.
if(NETPLACE_TESTS)
    add_executable(netplace-agent-hosted ${agent_sources})
    target_link_libraries(netplace-agent-hosted PRIVATE ${BEARSSL_LIBRARY} m)
    add_executable(drive_agents tests/prober/drive_agents.c)
    target_link_libraries(drive_agents PRIVATE netplace_tested)
    set_target_properties(netplace-agent-hosted drive_agents PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
endif()

function(netplace_ship name machine file)
    netplace_embed(np_shipped_${name}_${machine} ${file})
    set_property(GLOBAL APPEND_STRING PROPERTY shipped "SHIPPED(${name}, ${machine})\n")
endfunction()

netplace_ship(agent ${CMAKE_SYSTEM_PROCESSOR} ${agent})

function(netplace_engine name)
    netplace_sources(own_sources engines/${name} engines/worker)
    add_executable(netplace-${name} ${own_sources} ${wire_sources} ${engine_sources})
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
set(NETPLACE_SHIP "" CACHE STRING "More programs to ship, each as agent|nccl|mpi:MACHINE:FILE")
foreach(entry ${NETPLACE_SHIP})
    string(REPLACE : ";" entry ${entry})
    netplace_ship(${entry})
endforeach()

get_property(shipped GLOBAL PROPERTY shipped)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/shipped.inc CONTENT "${shipped}")
set_source_files_properties(prober/launch/programs.c PROPERTIES
    INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/generated)
