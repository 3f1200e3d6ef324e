# tests/FOLDER/test_NAME.c (CMocka) and test_NAME.py (unittest, end to end) become the ctest test
# FOLDER/NAME. Other C files under tests/support are linked into every CMocka test.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

# Shared, so that a change relinks one library and not every test.
netplace_sources(support_sources tests/support)
add_library(netplace_tested SHARED ${support_sources})
target_link_libraries(netplace_tested PUBLIC netplace_core PkgConfig::CMOCKA)

# A suite that measures rates mostly waits, but must never wait for a processor, so it runs alone.
# Those are the suites with an emulated network, less these, which only reach its hosts.
set(measure_no_rate deploy/exports ops/doctor ops/launch ops/pytorch)

# Its checks would take other suites' traffic on loopback for a job's.
set(watch_loopback ops/operations)

# These wait for real deadlines, so their classes run side by side, as FOLDER/NAME/CLASS, and first.
set(mostly_wait cloud/contract cloud/exec cloud/launch ops/run)

function(netplace_test name)
    add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT
        "NETPLACE_BUILD=${PROJECT_BINARY_DIR};NETPLACE_SANITIZED=$<BOOL:${NETPLACE_SANITIZE}>")
endfunction()

set(unittest ${Python3_EXECUTABLE} -B -m unittest --verbose)
file(GLOB_RECURSE test_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
    tests/test_*.c tests/test_*.py)
foreach(file ${test_files})
    string(REGEX REPLACE "^tests/(.*)test_([^/]*)\\.(c|py)$" "\\1\\2" name ${file})
    file(STRINGS ${file} has_network REGEX "^from tools.fabric import")
    if(file MATCHES "\\.c$")
        string(REPLACE / _ target test_${name})
        add_executable(${target} ${file})
        target_link_libraries(${target} PRIVATE netplace_tested)
        set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
        netplace_test(${name} $<TARGET_FILE:${target}>)
    elseif(name IN_LIST mostly_wait)
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
        string(REGEX REPLACE "^tests/(.*)/(.*)\\.py$" "tests.\\1.\\2" module ${file})
        file(STRINGS ${file} classes REGEX "^class Test")
        list(TRANSFORM classes REPLACE "^class ([A-Za-z0-9]+).*" "\\1")
        foreach(class ${classes})
            netplace_test(${name}/${class} ${unittest} ${module}.${class})
            set_tests_properties(${name}/${class} PROPERTIES COST 1000)
        endforeach()
    elseif(name IN_LIST watch_loopback OR (has_network AND NOT name IN_LIST measure_no_rate))
        netplace_test(${name} ${unittest} ${file})
        set_tests_properties(${name} PROPERTIES RUN_SERIAL ON)
    else()
        netplace_test(${name} ${unittest} ${file})
    endif()
endforeach()
