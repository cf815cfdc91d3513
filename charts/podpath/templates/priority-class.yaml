{{- if include "podpath.hasStages" . }}
# Some managed clusters keep the system classes to kube-system. Installing podpath must evict nothing.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: podpath
  labels: {{- include "podpath.labels" . | nindent 4 }}
value: 1000000000
preemptionPolicy: Never
description: podpath's webhook, scheduler and span relay
{{- end }}
