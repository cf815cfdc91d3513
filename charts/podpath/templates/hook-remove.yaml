{{- define "podpath.remove.rights" -}}
cluster:
  {{- if .webhook }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [podpath]
    verbs: [delete]
  {{- end }}
  {{- if .shim }}
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
local:
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [podpath-cri-shim], verbs: [get, list, watch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, delete]}
  {{- end }}
{{- end }}

{{- define "podpath.remove.pod" -}}
metadata:
  generateName: podpath-cri-shim-uninstall-
  labels: {{- include "podpath.labels" . | nindent 4 }}
spec:
  restartPolicy: Never
  hostNetwork: true
  hostPID: true
  automountServiceAccountToken: false
  priorityClassName: system-node-critical
  imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
  tolerations: [{operator: Exists}]
  containers:
    - name: uninstall
      {{- include "podpath.image" . | nindent 6 }}
      {{- include "podpath.privileged" . | nindent 6 }}
      command: [podpath-cri-shim, uninstall, --enter-host]
{{- end }}

{{- define "podpath.remove" -}}
{{- $args := list "remove" }}
{{- if .webhook }}{{ $args = append $args "--webhook=podpath" }}{{ end }}
{{- if .shim }}
{{- $pod := include "podpath.remove.pod" .root | fromYaml | toJson }}
{{- $args = concat $args (list "--daemon-set=podpath-cri-shim" (print "--on-each-node=" $pod)) }}
{{- end }}
{{- include "podpath.hook" (merge (dict "args" $args "rights" (include "podpath.remove.rights" .) "onNodes" .shim) .) }}
{{- end }}

{{- $shim := .Values.shim.enabled }}
{{- if or .Values.webhook.enabled $shim }}
{{- include "podpath.remove" (dict "root" . "name" "podpath-remove" "events" "pre-delete" "webhook" .Values.webhook.enabled "shim" $shim) }}
{{- end }}

{{- /* An upgrade that turns the shim off must take it off the nodes too. */}}
{{- if and (not $shim) .Release.IsUpgrade (lookup "v1" "ConfigMap" .Release.Namespace "podpath-cri-shim") }}
{{- include "podpath.remove" (dict "root" . "name" "podpath-remove-shim" "events" "pre-upgrade" "shim" true) }}
{{- end }}
