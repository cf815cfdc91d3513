apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: podpath-node}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: podpath-node}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podpath-node}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: podpath-node}]
