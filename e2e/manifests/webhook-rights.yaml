apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: podpath-webhook}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [podpath]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: podpath-webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podpath-webhook}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: podpath-webhook}]
