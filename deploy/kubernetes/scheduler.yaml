# A second scheduler, for pods with schedulerName: netplace. The scheduler cannot send a token, so
# its extender is a server of its own, on the pod's loopback.
apiVersion: v1
kind: ServiceAccount
metadata: {name: netplace-scheduler, namespace: netplace}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: netplace-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects:
  - {kind: ServiceAccount, name: netplace-scheduler, namespace: netplace}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: netplace-scheduler-volumes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects:
  - {kind: ServiceAccount, name: netplace-scheduler, namespace: netplace}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: netplace-scheduler, namespace: netplace}
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection: {leaderElect: false}
    percentageOfNodesToScore: 100 # or the extender would see only a sample of the nodes
    profiles:
      - schedulerName: netplace
    extenders:
      - urlPrefix: http://127.0.0.1:8470/v1/clusters/default/extender
        filterVerb: filter
        prioritizeVerb: prioritize
        weight: 10
        nodeCacheCapable: true
        httpTimeout: 30s
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: netplace-scheduler, namespace: netplace}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: netplace-scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: netplace-scheduler}
    spec:
      serviceAccountName: netplace-scheduler
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: kube-scheduler
          command: [kube-scheduler, --config=/config/config.yaml, --secure-port=0]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
        - name: extender
          image: netplace
          args: [serve, --listen, "127.0.0.1:8470", --anonymous, user]
          env:
            - name: NETPLACE_DB
              valueFrom: {secretKeyRef: {name: netplace, key: db}}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
        - name: renew # holds each job's hosts for as long as its pods run
          image: netplace
          command:
            - sh
            - -c
            - |
              trap exit TERM
              while sleep 30 & wait $!; do
                netplace kubernetes renew --cluster default >/dev/null
              done
          env:
            - name: NETPLACE_DB
              valueFrom: {secretKeyRef: {name: netplace, key: db}}
          resources:
            requests: {cpu: 10m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - {name: config, configMap: {name: netplace-scheduler}}
