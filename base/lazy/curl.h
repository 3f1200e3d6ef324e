#pragma once

#include "base/lazy/lazy.h"
#include <curl/curl.h>

/* libcurl's header wraps these to count their arguments. */
#undef curl_easy_getinfo
#undef curl_easy_setopt
#undef curl_multi_setopt

#define curl_easy_cleanup NP_LAZY(np_libcurl, curl_easy_cleanup)
#define curl_easy_getinfo NP_LAZY(np_libcurl, curl_easy_getinfo)
#define curl_easy_init NP_LAZY(np_libcurl, curl_easy_init)
#define curl_easy_setopt NP_LAZY(np_libcurl, curl_easy_setopt)
#define curl_easy_strerror NP_LAZY(np_libcurl, curl_easy_strerror)
#define curl_free NP_LAZY(np_libcurl, curl_free)
#define curl_getdate NP_LAZY(np_libcurl, curl_getdate)
#define curl_global_init NP_LAZY(np_libcurl, curl_global_init)
#define curl_multi_add_handle NP_LAZY(np_libcurl, curl_multi_add_handle)
#define curl_multi_cleanup NP_LAZY(np_libcurl, curl_multi_cleanup)
#define curl_multi_info_read NP_LAZY(np_libcurl, curl_multi_info_read)
#define curl_multi_init NP_LAZY(np_libcurl, curl_multi_init)
#define curl_multi_perform NP_LAZY(np_libcurl, curl_multi_perform)
#define curl_multi_poll NP_LAZY(np_libcurl, curl_multi_poll)
#define curl_multi_remove_handle NP_LAZY(np_libcurl, curl_multi_remove_handle)
#define curl_multi_setopt NP_LAZY(np_libcurl, curl_multi_setopt)
#define curl_slist_append NP_LAZY(np_libcurl, curl_slist_append)
#define curl_slist_free_all NP_LAZY(np_libcurl, curl_slist_free_all)
#define curl_url NP_LAZY(np_libcurl, curl_url)
#define curl_url_cleanup NP_LAZY(np_libcurl, curl_url_cleanup)
#define curl_url_get NP_LAZY(np_libcurl, curl_url_get)
#define curl_url_set NP_LAZY(np_libcurl, curl_url_set)
