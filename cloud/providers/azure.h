/* What the files of the Azure provider share. A lease is one scale set of the same name, in Uniform
 * mode, since InfiniBand reaches no further. Its np_rest's base is the resource group's URL. */
#pragma once

#include "cloud/rest.h"

#define NP_AZURE_SETS "/providers/Microsoft.Compute/virtualMachineScaleSets"
#define NP_AZURE_DATE "2022-08-01"
#define NP_AZURE_VERSION "api-version=" NP_AZURE_DATE

NP_CHECKED np_status np_azure_find_token(const np_cloud *cloud, np_token *out, np_error *err);

/* The subscription that the environment or the Azure CLI names, or NULL. Free with g_free. */
char *np_azure_default_subscription(void);

/* Sends a request, and waits for the operation that it starts. NP_ENOFIT if there is no room. */
NP_CHECKED np_status np_azure_operate(np_rest *rest, np_http_request *request, np_error *err);

NP_CHECKED np_status np_azure_launch(np_cloud *cloud, const np_launch_order *order,
                                     np_launched *out, np_error *err);
