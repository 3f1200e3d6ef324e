# Measures again each hour, and brings the labels up to date. A degradation fails the Job.
apiVersion: batch/v1
kind: CronJob
metadata: {name: netplace-check, namespace: netplace}
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 1800
      template:
        spec:
          serviceAccountName: netplace-prober
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: check
              image: netplace
              command: [bash, -euo, pipefail, -c]
              args:
                - |
                  status=0
                  netplace kubernetes agents |
                    netplace check --hosts - --launcher standing || status=$?
                  netplace kubernetes apply
                  exit $status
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
