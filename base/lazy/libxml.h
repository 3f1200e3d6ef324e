#pragma once

#include "base/lazy/lazy.h"
#include <libxml/parser.h>

#define xmlDocGetRootElement NP_LAZY(np_libxml2, xmlDocGetRootElement)
#define xmlFirstElementChild NP_LAZY(np_libxml2, xmlFirstElementChild)
#define xmlFree NP_LAZY(np_libxml2, xmlFree)
#define xmlFreeDoc NP_LAZY(np_libxml2, xmlFreeDoc)
#define xmlGetLastError NP_LAZY(np_libxml2, xmlGetLastError)
#define xmlHasProp NP_LAZY(np_libxml2, xmlHasProp)
#define xmlInitParser NP_LAZY(np_libxml2, xmlInitParser)
#define xmlNextElementSibling NP_LAZY(np_libxml2, xmlNextElementSibling)
#define xmlNodeGetContent NP_LAZY(np_libxml2, xmlNodeGetContent)
#define xmlReadMemory NP_LAZY(np_libxml2, xmlReadMemory)
#define xmlResetLastError NP_LAZY(np_libxml2, xmlResetLastError)
