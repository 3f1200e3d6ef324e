# One library stands in for NCCL, cuBLAS and CUDA's driver.
add_library(gpu_double SHARED tests/engines/gpu_double.c)
target_link_libraries(gpu_double PRIVATE gpu_headers m)
set_target_properties(gpu_double PROPERTIES LIBRARY_OUTPUT_DIRECTORY tests)

find_library(NCCL_LIBRARY nccl HINTS ${NCCL_INCLUDE}/.. PATH_SUFFIXES lib lib64)
find_library(CUDA_DRIVER_STUB cuda HINTS ${CUDA_INCLUDE}/.. PATH_SUFFIXES lib64/stubs lib/stubs)
if(NCCL_LIBRARY AND CUDA_DRIVER_STUB)
    add_executable(link_real_nccl tests/engines/link_real_nccl.c)
    target_link_libraries(link_real_nccl PRIVATE gpu_headers ${NCCL_LIBRARY} ${CUDA_DRIVER_STUB})
    set_target_properties(link_real_nccl PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
    file(CREATE_LINK ${CUDA_DRIVER_STUB} ${PROJECT_BINARY_DIR}/libcuda.so.1 SYMBOLIC)
endif()
