#pragma once

#include "base/lazy/lazy.h"
#include <microhttpd.h>

#define MHD_add_response_header NP_LAZY(np_libmicrohttpd, MHD_add_response_header)
#define MHD_create_response_from_buffer NP_LAZY(np_libmicrohttpd, MHD_create_response_from_buffer)
#define MHD_destroy_response NP_LAZY(np_libmicrohttpd, MHD_destroy_response)
#define MHD_get_connection_info NP_LAZY(np_libmicrohttpd, MHD_get_connection_info)
#define MHD_get_connection_values NP_LAZY(np_libmicrohttpd, MHD_get_connection_values)
#define MHD_get_reason_phrase_for NP_LAZY(np_libmicrohttpd, MHD_get_reason_phrase_for)
#define MHD_lookup_connection_value NP_LAZY(np_libmicrohttpd, MHD_lookup_connection_value)
#define MHD_queue_response NP_LAZY(np_libmicrohttpd, MHD_queue_response)
#define MHD_quiesce_daemon NP_LAZY(np_libmicrohttpd, MHD_quiesce_daemon)
#define MHD_start_daemon NP_LAZY(np_libmicrohttpd, MHD_start_daemon)
#define MHD_stop_daemon NP_LAZY(np_libmicrohttpd, MHD_stop_daemon)
