/* What an agent reads off its host. The coordinator makes sense of it. */
#pragma once

#include "engines/control.h"

/* Names, limits, addresses and devices: all that is quick to read and does not change. */
void np_host_describe(np_facts *facts);

/* Rates and counters of NICs and RDMA ports. */
void np_host_count(np_facts *facts);

/* For each NIC and RDMA port, the facts "tx" and "rx": "UNIT PATH" of the file that counts what it
 * has sent or received, in units of so many bytes. */
void np_host_byte_counters(np_facts *facts);

/* watch.c: for a few seconds, the bytes and peak rates of those, and what TCP connections do. */
void np_host_watch(np_facts *facts);

/* The parts of the first two that a NIC's driver must be asked for. */
void np_ethtool_describe(np_facts *facts, const char *device);
void np_ethtool_count(np_facts *facts, const char *device, const char *interface);

/* "/sys". Tests name a folder of their own in NETPLACE_SYSFS, to stand in for hardware. */
const char *np_sysfs(void);

/* What nvidia-smi prints, if it is there, and the Xids in the kernel's log. */
void np_host_ask_gpus(np_facts *facts);
