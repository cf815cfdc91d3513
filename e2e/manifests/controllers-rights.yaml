apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: podpath-controllers}
rules:
  - {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [list, watch, create, patch]}
  - {apiGroups: [apps], resources: [deployments/status, replicasets/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [podpath-controllers], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: podpath-controllers}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podpath-controllers}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: podpath-controllers}]
