#include "matrix/host.h"

#include <math.h>

const char *const np_health_names[] = {"healthy", "slow", "unhealthy", "unreachable", NULL};

np_host *np_host_new(const char *name)
{
    np_host *host = g_new0(np_host, 1);
    host->name = g_strdup(name);
    return host;
}

np_host *np_host_copy(const np_host *host)
{
    np_host *copy = np_host_new(host->name);
    copy->identity = g_strdup(host->identity);
    np_pairs_set_all(&copy->aliases, &host->aliases);
    np_pairs_set_all(&copy->labels, &host->labels);
    np_pairs_set_all(&copy->facts, &host->facts);
    for (uint32_t i = 0; i < host->nic_count; i++)
        np_host_add_nic(copy, host->nics[i].device, host->nics[i].address, host->nics[i].line_gbit);
    for (uint32_t i = 0; i < host->gpu_count; i++)
        np_host_add_gpu(copy, host->gpus[i].uuid, host->gpus[i].model, host->gpus[i].memory_bytes);
    np_host_set_health(copy, host->health, host->health_reason);
    copy->busy = host->busy;
    return copy;
}

void np_host_forget_nics(np_host *host)
{
    for (; host->nic_count > 0; host->nic_count--) {
        g_free(host->nics[host->nic_count - 1].device);
        g_free(host->nics[host->nic_count - 1].address);
    }
    g_clear_pointer(&host->nics, g_free);
}

void np_host_forget_gpus(np_host *host)
{
    for (; host->gpu_count > 0; host->gpu_count--) {
        g_free(host->gpus[host->gpu_count - 1].uuid);
        g_free(host->gpus[host->gpu_count - 1].model);
    }
    g_clear_pointer(&host->gpus, g_free);
}

void np_host_free(np_host *host)
{
    if (host == NULL)
        return;
    np_host_forget_nics(host);
    np_host_forget_gpus(host);
    np_pairs_clear(&host->aliases);
    np_pairs_clear(&host->labels);
    np_pairs_clear(&host->facts);
    g_free(host->health_reason);
    g_free(host->identity);
    g_free(host->name);
    g_free(host);
}

void np_host_add_nic(np_host *host, const char *device, const char *address, double line_gbit)
{
    host->nics = g_renew(np_nic, host->nics, host->nic_count + 1);
    host->nics[host->nic_count++] = (np_nic){g_strdup(device), g_strdup(address), line_gbit};
}

void np_host_add_gpu(np_host *host, const char *uuid, const char *model, double memory_bytes)
{
    host->gpus = g_renew(np_gpu, host->gpus, host->gpu_count + 1);
    host->gpus[host->gpu_count++] = (np_gpu){g_strdup(uuid), g_strdup(model), memory_bytes};
}

void np_host_pad_gpus(np_host *host, uint32_t count, const char *model)
{
    while (host->gpu_count < count)
        np_host_add_gpu(host, NULL, model, NAN);
}

void np_host_set_health(np_host *host, np_health health, const char *reason)
{
    char *copy = g_strdup(reason);
    g_free(host->health_reason);
    host->health = health;
    host->health_reason = copy;
}

bool np_host_usable(const np_host *host)
{
    return host->health <= NP_SLOW && !host->busy;
}
