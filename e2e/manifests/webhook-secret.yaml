# For `podpath-webhook --namespace=podpath-system --tls-secret=podpath-webhook`, which fills the Secret in.
apiVersion: v1
kind: Namespace
metadata: {name: podpath-system}
---
apiVersion: v1
kind: Secret
metadata: {name: podpath-webhook, namespace: podpath-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: podpath-webhook, namespace: podpath-system}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [podpath-webhook], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: podpath-webhook, namespace: podpath-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: podpath-webhook}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: podpath-webhook}]
