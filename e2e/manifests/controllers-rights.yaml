apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: podpath-controllers}
rules:
  # create is for the probe alone.
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [apps], resources: [deployments/status, replicasets/status], verbs: [patch]}
  # For blockOwnerDeletion, where the OwnerReferencesPermissionEnforcement admission plugin is on.
  - {apiGroups: [apps], resources: [deployments/finalizers, replicasets/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [podpath-controllers], verbs: [get, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kube-controller-manager], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: podpath-controllers}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podpath-controllers}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: podpath-controllers}]
