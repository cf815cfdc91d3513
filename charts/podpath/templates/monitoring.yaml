{{- $rule := dig "prometheusRule" dict .Values.AsMap }}
{{- if $rule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: podpath
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "podpath.labels" . | fromYaml) ($rule.labels | default dict) | toYaml | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | replace "for: 5m" (print "for: " ($rule.for | default "5m")) | nindent 2 }}
{{- end }}

{{- $dashboard := dig "dashboard" dict .Values.AsMap }}
{{- if $dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: podpath-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "podpath.labels" . | fromYaml) ($dashboard.labels | default (dict "grafana_dashboard" "1")) | toYaml | nindent 4 }}
data:
  podpath.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
