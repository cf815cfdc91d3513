{{- define "podpath.scheduler.rights" -}}
cluster:
  - {apiGroups: [""], resources: [namespaces, nodes, replicationcontrollers, services], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list, watch, patch]}
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, devicetaintrules, resourceslices], verbs: [list, watch]}
  # It creates and deletes only the claims that serve extended resources.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, list, watch, patch, create, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [patch]}
  # From Kubernetes 1.36, writing an allocation or a reservation takes this too.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/binding], verbs: [update, patch]}
  - {apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  {{- if .Values.scheduler.installCRD }}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [create]}
  {{- end }}
local:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ dig "leaderElection" "resourceName" "rust-scheduler" .Values.scheduler.config | quote }}]
    verbs: [get, patch]
{{- end }}

{{- if and .Values.scheduler.enabled (not (include "podpath.isShadow" .)) }}
{{- $scheduler := .Values.scheduler }}
{{- $header := dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration" }}
{{- $config := merge (deepCopy $scheduler.config) $header | toYaml }}
{{- $leases := include "podpath.leaseNamespace" . }}
{{- include "podpath.account" (dict "root" . "name" "rust-scheduler" "namespace" $leases "rights" (include "podpath.scheduler.rights" .)) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "podpath.metadata" (list . "rust-scheduler") | nindent 2 }}
data:
  config.yaml: | {{- $config | nindent 4 }}
{{- include "podpath.disruptionBudget" (list . "scheduler" "rust-scheduler") }}
---
# Not a Deployment, since the controllers of those may be ours.
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "podpath.metadata" (list . "rust-scheduler") | nindent 2 }}
spec:
  replicas: {{ $scheduler.replicas }}
  serviceName: rust-scheduler
  podManagementPolicy: Parallel
  selector:
    matchLabels: {podpath.dev/stage: scheduler}
  template:
    metadata: {{- include "podpath.podMetadata" (dict "root" . "stage" "scheduler" "spans" "all" "config" $config) | nindent 6 }}
    spec:
      {{- include "podpath.placement" (list . "scheduler" "rust-scheduler" "podpath") | nindent 6 }}
      {{- include "podpath.spread" (list . "scheduler") | nindent 6 }}
      {{- if $scheduler.installCRD }}
      initContainers:
        - name: crd
          command: [podpath-installer, create-crd, {{ .Files.Get "files/podgroup-crd.json" | fromJson | toJson | quote }}]
          {{- include "podpath.image" . | nindent 10 }}
          {{- include "podpath.unprivileged" . | nindent 10 }}
          env: {{ toJson .Values.env }}
          resources: {{ toJson $scheduler.resources }}
      {{- end }}
      containers:
        - name: scheduler
          command: [rust-scheduler]
          args:
            - --config=/etc/podpath/scheduler/config.yaml
            - --leader-elect-resource-namespace={{ $leases }}
            - --spans={{ .Values.spans.enabled }}
            {{- include "podpath.daemonArgs" (list . "scheduler") | nindent 12 }}
          {{- include "podpath.daemon" (list . "scheduler") | nindent 10 }}
          {{- include "podpath.unprivileged" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/podpath/scheduler, readOnly: true}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: rust-scheduler}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
