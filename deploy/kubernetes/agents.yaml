# A standing agent on each GPU node. It holds no GPU, and sends nothing until a probe asks.
# The pod is privileged, since only that or a device plugin opens the node's RDMA devices. Root
# lifts the limit on locked memory, and the agent then runs as a user with no capability.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: netplace-agent, namespace: netplace}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: netplace-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: netplace-agent}
    spec:
      nodeSelector: {nvidia.com/gpu.present: "true"} # the GPU operator's label; choose your own
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
        - {effect: NoSchedule, operator: Exists} # a node without an agent gets no labels
      hostNetwork: true
      automountServiceAccountToken: false
      containers:
        - name: agent
          image: netplace
          command: [sh, -c]
          args:
            - |
              ulimit -l unlimited
              exec setpriv --reuid=10001 --regid=10001 --clear-groups --bounding-set=-all \
                --no-new-privs netplace-agent
          env:
            - name: NETPLACE_TOKEN
              valueFrom: {secretKeyRef: {name: netplace, key: agent-token}}
          ports:
            - {name: tcp, containerPort: 7471}
            - {name: udp, containerPort: 7471, protocol: UDP}
          # No CPU limit: a throttled agent would measure its quota.
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 1Gi}
          securityContext:
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: tmp, mountPath: /tmp} # where the agent starts its engine from
      volumes:
        - {name: tmp, emptyDir: {}}
