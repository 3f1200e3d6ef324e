/* The names of readings and host facts that more than one part uses. */
#pragma once

/* Readings of a GPU, whose device is "gpu0", "gpu1", ... */
#define NP_READING_GPU_USE "gpu-use-percent"
#define NP_READING_GPU_MEMORY_USED "gpu-memory-used-bytes"
#define NP_READING_GPU_MEMORY_TOTAL "gpu-memory-total-bytes"
#define NP_READING_GPU_THROTTLE "gpu-throttle-reasons" /* NVML's bit mask */
#define NP_READING_NVLINK_ERRORS "nvlink-errors"       /* summed over its links */
#define NP_READING_GPU_PROCESSES "gpu-processes"
#define NP_READING_GPU_ECC_ERRORS "ecc.errors.uncorrected.volatile.total"
#define NP_READING_GPU_CLOCK "clocks.current.sm" /* MHz */
#define NP_READING_GPU_LANES "pcie.link.width.current"

/* The reasons that slow a busy GPU: its power cap, a hardware slowdown, heat, the power brake. */
#define NP_GPU_SLOWED 0xecU

/* Counters of a NIC or an RDMA device. They only grow, until the host restarts. */
#define NP_READING_SENT_BYTES "sent-bytes"
#define NP_READING_RECEIVED_BYTES "received-bytes"
#define NP_READING_LINK_ERRORS "link-errors"
#define NP_READING_LINK_DROPS "link-drops"
#define NP_READING_LINK_FLAPS "link-flaps"
#define NP_READING_PAUSES "pause-frames" /* received */
#define NP_READING_ECN_MARKS "ecn-marks"
#define NP_READING_RETRANSMITS "rdma-retransmits"
#define NP_READING_OVER_ALLOWANCE "over-allowance" /* packets that a cloud queued or dropped */

/* The state of a NIC or an RDMA device. */
#define NP_READING_LINK_UP "link-up" /* 1 or 0 */
#define NP_READING_LINK_GBIT "link-gbit"
#define NP_READING_MTU "mtu"
#define NP_READING_PCIE_LANES "pcie-lanes"
#define NP_READING_PCIE_SPEED "pcie-gigatransfers"

/* Of a watch of a job: of a device, of two addresses with a space between, and of a host. */
#define NP_READING_WATCHED_SENT "watched-sent-bytes"
#define NP_READING_WATCHED_RECEIVED "watched-received-bytes"
#define NP_READING_PEAK_SENT "peak-sent-gbit"
#define NP_READING_PEAK_RECEIVED "peak-received-gbit"
#define NP_READING_QUEUE "watched-round-trip-us"
#define NP_READING_DELIVERED "delivered-bytes"
#define NP_READING_WAITED "waited-seconds"
#define NP_READING_WATCHED "watched-seconds"

/* Of a host as a whole. */
#define NP_READING_LOCKED_MEMORY "locked-memory-bytes"
#define NP_READING_UNSEEN_PORTS "unseen-ports" /* that a check neither measured nor watched */
#define NP_READING_XIDS "hardware-xids" /* in the kernel's log; none where that cannot be read */

/* Facts of a host. */
#define NP_FACT_GPU_TOPOLOGY "gpu-topology" /* what "nvidia-smi topo -m" prints */
#define NP_FACT_DRIVER "driver-version"
#define NP_FACT_NIC_DRIVER "nic-driver" /* of its rails, each different one once */
#define NP_FACT_NIC_FIRMWARE "nic-firmware"
#define NP_FACT_GPUDIRECT "gpudirect"               /* "on" or "off" */
#define NP_FACT_SOCKET_INTERFACE "socket-interface" /* where its rails are RDMA devices */
#define NP_FACT_RDMA_SETTINGS "rdma-settings" /* a line for each rail: its GID, MTU and class */
#define NP_FACT_MTU "mtu"                     /* the least of its rails' */
