# The namespace, and the least that each part may do.
apiVersion: v1
kind: Namespace
metadata:
  name: netplace
  labels:
    pod-security.kubernetes.io/enforce: privileged # agents measure the nodes' own network
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: netplace-prober, namespace: netplace}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: netplace-find-agents, namespace: netplace}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: netplace-find-agents, namespace: netplace}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: netplace-find-agents}
subjects:
  - {kind: ServiceAccount, name: netplace-prober, namespace: netplace}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: netplace-publish}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, patch]}
  # Only for `kubernetes apply --volcano`.
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes]
    verbs: [list, create, patch, delete]
  # Only for `kubernetes apply --kueue`.
  - apiGroups: [kueue.x-k8s.io]
    resources: [topologies, resourceflavors]
    resourceNames: [netplace]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: netplace-publish}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: netplace-publish}
subjects:
  - {kind: ServiceAccount, name: netplace-prober, namespace: netplace}
