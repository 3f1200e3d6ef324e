# libnetplace exports what its header declares, and nothing else.
set(header ${PROJECT_SOURCE_DIR}/include/netplace/netplace.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(READ ${header} declarations)
string(REGEX MATCHALL "np_[a-z_]+\\(" exported "${declarations}")
string(REPLACE "(" "" exported "${exported}")
set(version_script ${PROJECT_BINARY_DIR}/generated/netplace.map)
file(CONFIGURE OUTPUT ${version_script} CONTENT "{ global: ${exported}; local: *; };\n")

add_library(netplace_library SHARED)
add_library(netplace::netplace ALIAS netplace_library)
target_link_libraries(netplace_library PRIVATE netplace_core)
target_link_options(netplace_library PRIVATE LINKER:--version-script=${version_script})
target_include_directories(netplace_library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# A user's linker must find the libraries that the tarball brings, and reads no RPATH for that.
target_link_options(netplace_library INTERFACE
    $<INSTALL_INTERFACE:LINKER:-rpath-link=$<INSTALL_PREFIX>/${CMAKE_INSTALL_LIBDIR}/netplace>)
set_target_properties(netplace_library PROPERTIES OUTPUT_NAME netplace EXPORT_NAME netplace
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${version_script})

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/netplace)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(netplace-config-version.cmake COMPATIBILITY SameMajorVersion)
install(TARGETS netplace_library EXPORT netplace-config)
install(EXPORT netplace-config NAMESPACE netplace:: DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/netplace-config-version.cmake DESTINATION ${package_folder})
install(DIRECTORY include/netplace TYPE INCLUDE)
install(DIRECTORY examples TYPE DOC USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)

# Paths start from the file's own folder, so that a tarball works wherever it is unpacked.
file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT netplace.pc @ONLY CONTENT [[
Name: netplace
Description: Network-aware placement of training jobs
Version: @PROJECT_VERSION@
Cflags: -I${pcfiledir}/@to_headers@
Libs: -L${pcfiledir}/.. -Wl,-rpath-link=${pcfiledir}/../netplace -lnetplace
]])
install(FILES ${PROJECT_BINARY_DIR}/netplace.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# For the linter; the tests build it against an installed copy.
if(NETPLACE_TESTS)
    add_executable(place-example examples/place.c)
    target_link_libraries(place-example PRIVATE netplace_library)
endif()
