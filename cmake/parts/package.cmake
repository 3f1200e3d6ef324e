# `cpack` makes a tarball, and a .deb with one more for each engine that needs a library of its own.

# The tarball brings its libraries in a folder that other installations lack. Unlike a RUNPATH, an
# RPATH also counts for what those libraries load.
set(CPACK_NETPLACE_LIBDIR ${CMAKE_INSTALL_LIBDIR})
set(CPACK_NETPLACE_ARCHITECTURE ${CMAKE_LIBRARY_ARCHITECTURE})
file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_property(TARGET netplace PROPERTY INSTALL_RPATH $ORIGIN/${to_libraries}/netplace)
set_property(TARGET netplace_library PROPERTY INSTALL_RPATH $ORIGIN/netplace)
foreach(target netplace netplace_library)
    set_target_properties(${target} PROPERTIES
        BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
    target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
endforeach()

if(NOT PROJECT_IS_TOP_LEVEL)
    return()
endif()
set(CPACK_GENERATOR DEB TGZ)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/cmake/bundle.cmake)
set(CPACK_PACKAGE_CONTACT "The netplace authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "network-aware placement of training jobs")
set(CPACK_PACKAGE_FILE_NAME netplace-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_MAIN_PACKAGE_NAME netplace)
set(CPACK_DEBIAN_MAIN_PACKAGE_RECOMMENDS "ca-certificates, openssh-client")
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_MAIN_DESCRIPTION [[
netplace measures the network between machines, and picks the hosts and the
rank order on which a training job's communication is fastest.]])
foreach(engine RDMA MPI NCCL)
    set(CPACK_DEBIAN_${engine}_DESCRIPTION "The ${engine} engine, for hosts with a standing agent.")
    set(CPACK_DEBIAN_${engine}_PACKAGE_DEPENDS "netplace (= ${PROJECT_VERSION})")
endforeach()
include(CPack)
