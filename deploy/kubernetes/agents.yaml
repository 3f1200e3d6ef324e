# A standing agent on each GPU node. It holds no GPU, and sends nothing until a probe asks.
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
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: netplace
          command: [netplace-agent]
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
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
