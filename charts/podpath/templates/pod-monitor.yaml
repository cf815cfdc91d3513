{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: podpath
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "podpath.labels" . | fromYaml) .Values.podMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchExpressions:
      - {key: podpath.dev/stage, operator: Exists}
  podTargetLabels: [podpath.dev/stage]
  podMetricsEndpoints:
    - port: admin
{{- end }}
