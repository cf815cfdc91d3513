{{- define "podpath.pullAhead.rights" -}}
cluster:
  - {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, create, delete]}
  - {apiGroups: [""], resources: [limitranges, nodes, resourcequotas], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
local:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [podpath-pull-ahead], verbs: [get, patch]}
limits:
  {{- include "podpath.limit.lease" "podpath-pull-ahead" | nindent 2 }}
  - apiGroups: [""]
    resources: [pods]
    operations: [CREATE, DELETE]
    only: "'podpath.dev/pull-ahead-for' in (request.operation == 'CREATE' ? object : oldObject).metadata.?labels.orValue({})"
    message: it may create and delete only the pods that pull ahead
{{- end }}

{{- /* `helm upgrade --reuse-values` brings none of the defaults that the installed chart lacked. */}}
{{- $_ := set .Values "pullAhead" (merge (.Values.pullAhead | default dict) (dict "nodeSelector" dict "tolerations" list "resources" dict)) }}
{{- if .Values.pullAhead.enabled }}
{{- $leases := include "podpath.leaseNamespace" . }}
{{- include "podpath.account" (dict "root" . "name" "podpath-pull-ahead" "namespace" $leases "rights" (include "podpath.pullAhead.rights" .)) }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: podpath-pull-ahead
  labels: {{- include "podpath.labels" . | nindent 4 }}
value: -1000000
preemptionPolicy: Never
description: Pods that pull images ahead of a rollout. They evict nothing, and give way to any other pod
---
# Not a Deployment, since the controllers of those may be ours.
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "podpath.metadata" (list . "podpath-pull-ahead") | nindent 2 }}
spec:
  replicas: 1
  serviceName: podpath-pull-ahead
  podManagementPolicy: Parallel
  selector:
    matchLabels: {podpath.dev/stage: pull-ahead}
  template:
    metadata: {{- include "podpath.podMetadata" (dict "root" . "stage" "pullAhead") | nindent 6 }}
    spec:
      {{- include "podpath.placement" (list . "pullAhead" "podpath-pull-ahead" "podpath") | nindent 6 }}
      containers:
        - name: pull-ahead
          command: [podpath-controllers]
          args:
            - --controllers=pull-ahead
            - --pull-ahead-priority-class=podpath-pull-ahead
            - --leader-elect-resource-namespace={{ $leases }}
            {{- include "podpath.daemonArgs" (list . "pullAhead") | nindent 12 }}
          {{- include "podpath.daemon" (list . "pullAhead") | nindent 10 }}
          {{- include "podpath.unprivileged" . | nindent 10 }}
          volumeMounts: {{ toJson .Values.volumeMounts }}
      volumes: {{ toJson .Values.volumes }}
{{- end }}
