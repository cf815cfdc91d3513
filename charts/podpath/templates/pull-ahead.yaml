{{- define "podpath.pullAhead.rights" -}}
cluster:
  - {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, create, delete]}
  - {apiGroups: [""], resources: [limitranges, nodes, resourcequotas], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
limits:
  - apiGroups: [""]
    resources: [pods]
    operations: [CREATE, DELETE]
    only: "'podpath.dev/pull-ahead-for' in (request.operation == 'CREATE' ? object : oldObject).metadata.?labels.orValue({})"
    message: it may create and delete only the pods that pull ahead
{{- end }}

{{- define "podpath.pullAhead.container" -}}
args: [--pull-ahead-priority-class=podpath-pull-ahead]
{{- end }}

{{- if include "podpath.runs" (list . "pullAhead") }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: podpath-pull-ahead
  labels: {{- include "podpath.labels" . | nindent 4 }}
value: -1000000
preemptionPolicy: Never
description: Pods that pull images ahead of a rollout. They evict nothing, and give way to any other pod
{{- end }}
