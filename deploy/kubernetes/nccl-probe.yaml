# A probe over NCCL, for EFA. Its agents need the GPUs, so they hold them as a Job, and end with the probe.
# Set the three counts of 4 to your number of nodes, and add your RDMA resource to the limits.
# Tolerate any other taint that your GPU nodes have.
apiVersion: batch/v1
kind: Job
metadata: {name: netplace-nccl-agents, namespace: netplace}
spec:
  completions: 4
  parallelism: 4
  backoffLimit: 0
  activeDeadlineSeconds: 3600
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels: {app.kubernetes.io/name: netplace-nccl-agent}
    spec:
      restartPolicy: Never
      hostNetwork: true
      automountServiceAccountToken: false
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      containers:
        - name: agent
          image: netplace-nccl
          command: [netplace-agent, --once, --patience, "3600", --port, "7472"]
          env:
            - name: NETPLACE_TOKEN
              valueFrom: {secretKeyRef: {name: netplace, key: agent-token}}
          ports:
            - {containerPort: 7472} # which also keeps it to one pod a node
          resources:
            limits: {nvidia.com/gpu: 8}
          securityContext:
            runAsUser: 0 # only root is given the capability
            capabilities: {drop: [ALL], add: [IPC_LOCK]}
          volumeMounts:
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - {name: shared-memory, emptyDir: {medium: Memory}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: netplace-nccl-probe, namespace: netplace}
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 3600
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      serviceAccountName: netplace-prober
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: probe
          image: netplace-nccl
          command: [bash, -euo, pipefail, -c]
          args:
            - |
              agents() {
                netplace kubernetes agents --selector app.kubernetes.io/name=netplace-nccl-agent
              }
              until (($(agents | grep -c agent-address) >= 4)); do sleep 5; done
              agents | netplace probe --hosts - --launcher standing --port 7472 --engine nccl
              netplace kubernetes apply
          env:
            - {name: NETPLACE_CLUSTER, value: default}
            - name: NETPLACE_DB
              valueFrom: {secretKeyRef: {name: netplace, key: db}}
            - name: NETPLACE_TOKEN
              valueFrom: {secretKeyRef: {name: netplace, key: agent-token}}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
