# base/lazy loads these on first use, by the names that the linker would have recorded.
foreach(name curl microhttpd pq xml2)
    execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${pkgcfg_lib_LIBRARIES_${name}}
        OUTPUT_VARIABLE headers COMMAND_ERROR_IS_FATAL ANY)
    string(REGEX MATCH "SONAME +([^\n]+)" line "${headers}")
    string(TOUPPER ${name}_SONAME macro)
    set_property(SOURCE base/lazy/lazy.c APPEND PROPERTY COMPILE_DEFINITIONS
        ${macro}="${CMAKE_MATCH_1}")
endforeach()
