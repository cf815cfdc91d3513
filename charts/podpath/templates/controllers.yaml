{{- define "podpath.controllers.rights" -}}
cluster:
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, patch]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [apps], resources: [deployments/status, replicasets/status], verbs: [patch]}
  # For blockOwnerDeletion, where the OwnerReferencesPermissionEnforcement admission plugin is on.
  - {apiGroups: [apps], resources: [deployments/finalizers, replicasets/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  # To delete no pod that would stay in a Service's endpoints.
  - {apiGroups: [""], resources: [services], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  # Listed to tell why the pods of a Deployment with podpath.dev/on-failure do not start.
  - {apiGroups: [""], resources: [events], verbs: [list, create, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kube-controller-manager], verbs: [list, watch]}
local:
  # For the probe that finds a stock twin.
  - {apiGroups: [apps], resources: [deployments], verbs: [create]}
  # For the probe that shows the EndpointSlice controller to be at work.
  - {apiGroups: [""], resources: [services], resourceNames: [podpath-stock-probe], verbs: [create, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [podpath-controllers], verbs: [get, patch]}
limits:
  {{- include "podpath.limit.lease" "podpath-controllers" | nindent 2 }}
  {{- include "podpath.limit.probes" (list "deployments") | nindent 2 }}
{{- end }}

{{- if .Values.controllers.enabled }}
{{- $leases := include "podpath.leaseNamespace" . }}
{{- include "podpath.account" (dict "root" . "name" "podpath-controllers" "namespace" $leases "rights" (include "podpath.controllers.rights" .)) }}
---
# It must start with no Deployment controller and no pod network.
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "podpath.metadata" (list . "podpath-controllers") | nindent 2 }}
spec:
  selector:
    matchLabels: {podpath.dev/stage: controllers}
  template:
    metadata: {{- include "podpath.podMetadata" (dict "root" . "stage" "controllers" "spans" "all") | nindent 6 }}
    spec:
      {{- include "podpath.placement" (list . "controllers" "podpath-controllers" "system-cluster-critical") | nindent 6 }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      containers:
        - name: controllers
          command: [podpath-controllers]
          args:
            - --leader-elect-resource-namespace={{ $leases }}
            - --spans={{ .Values.spans.enabled }}
            {{- include "podpath.daemonArgs" (list . "controllers") | nindent 12 }}
          {{- include "podpath.daemon" (list . "controllers") | nindent 10 }}
          {{- include "podpath.unprivileged" . | nindent 10 }}
          volumeMounts: {{ toJson .Values.volumeMounts }}
      volumes: {{ toJson .Values.volumes }}
{{- end }}
