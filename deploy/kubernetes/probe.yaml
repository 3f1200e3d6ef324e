# The first measurement, which loads every link: run it while the nodes are idle.
apiVersion: batch/v1
kind: Job
metadata: {name: netplace-probe, namespace: netplace}
spec:
  backoffLimit: 2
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
          image: netplace
          command: [bash, -euo, pipefail, -c]
          args:
            - |
              netplace kubernetes agents | netplace probe --hosts - --launcher standing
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
