# Run by cpack on what it is about to pack. Whoever has no root cannot install libraries, so the
# tarball gets all that netplace loads but glibc, each with its Debian package's licence.
if(NOT CPACK_GENERATOR STREQUAL "TGZ")
    return()
endif()
set(prefix ${CPACK_TEMPORARY_DIRECTORY})
set(bundle ${prefix}/${CPACK_NETPLACE_LIBDIR}/netplace)
file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${prefix}/${CPACK_NETPLACE_LIBDIR}/libnetplace.so
    RESOLVED_DEPENDENCIES_VAR libraries
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|pthread|resolv|rt)\\.so")
file(MAKE_DIRECTORY ${bundle}/licences)
foreach(library ${libraries})
    get_filename_component(name ${library} NAME)
    file(REAL_PATH ${library} file)
    file(COPY_FILE ${file} ${bundle}/${name})
    get_filename_component(versioned ${file} NAME)
    list(APPEND patterns "*/${CPACK_NETPLACE_ARCHITECTURE}/${versioned}")
endforeach()
execute_process(COMMAND dpkg-query --search ${patterns} OUTPUT_VARIABLE owners
    COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[^\n]+" owners "${owners}")
list(TRANSFORM owners REPLACE ":.*" "")
foreach(package ${owners})
    file(COPY_FILE /usr/share/doc/${package}/copyright ${bundle}/licences/${package})
endforeach()
