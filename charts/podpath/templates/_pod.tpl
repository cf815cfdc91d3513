{{/* Unless it says otherwise, each of these takes the root context, or a list of that and the arguments that it names. */}}

{{- define "podpath.labels" -}}
app.kubernetes.io/name: podpath
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "podpath.metadata" -}}
{{- $root := index . 0 -}}
name: {{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels: {{- include "podpath.labels" $root | nindent 2 }}
{{- end }}

{{- define "podpath.leaseNamespace" -}}
{{ .Values.leaseNamespace | default .Release.Namespace }}
{{- end }}

{{- define "podpath.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{- define "podpath.unprivileged" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* Enough to enter the node's namespaces. */}}
{{- define "podpath.privileged" -}}
securityContext: {privileged: true, runAsUser: 0, readOnlyRootFilesystem: true}
{{- end }}

{{/*
Takes a dict of root and stage, and optionally: spans, the value of that label where its log has them; and config, a text
whose change must replace the pods. The user's labels and annotations never replace ours.
*/}}
{{- define "podpath.podMetadata" -}}
{{- $values := get .root.Values .stage }}
{{- $labels := include "podpath.labels" .root | fromYaml }}
{{- $_ := set $labels "podpath.dev/stage" (kebabcase .stage) }}
{{- if and .root.Values.spans.enabled .spans }}{{ $_ := set $labels "podpath.dev/spans" .spans }}{{ end }}
{{- $annotations := dict }}
{{- with .config }}{{ $_ := set $annotations "podpath.dev/config" (sha256sum .) }}{{ end -}}
labels: {{- merge $labels ($values.podLabels | default dict) | toYaml | nindent 2 }}
{{- with merge $annotations ($values.podAnnotations | default dict) }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* stage, service account, priority class */}}
{{- define "podpath.placement" -}}
{{- $root := index . 0 -}}
{{- $stage := get $root.Values (index . 1) -}}
serviceAccountName: {{ index . 2 }}
priorityClassName: {{ $stage.priorityClassName | default (index . 3) | quote }}
enableServiceLinks: false
imagePullSecrets: {{ toJson $root.Values.imagePullSecrets }}
nodeSelector: {{ merge (deepCopy ($stage.nodeSelector | default dict)) (dict "kubernetes.io/os" "linux") | toJson }}
tolerations: {{ toJson $stage.tolerations }}
{{- with $stage.affinity }}
affinity: {{ toJson . }}
{{- end }}
{{- end }}

{{/* stage. Only nodes that the pod tolerates count, so replicas share a node just when there is no other. */}}
{{- define "podpath.spread" -}}
{{- $selector := dict "matchLabels" (dict "podpath.dev/stage" (index . 1)) }}
{{- $usual := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "DoNotSchedule" "nodeTaintsPolicy" "Honor" -}}
topologySpreadConstraints:
  {{- range (get (index . 0).Values (index . 1)).topologySpreadConstraints | default (list $usual) }}
  - {{ .labelSelector | empty | ternary (merge (dict "labelSelector" $selector) .) . | toJson }}
  {{- end }}
{{- end }}

{{/* stage. In the host's network the port stays on loopback unless Prometheus must reach it. */}}
{{- define "podpath.adminAddress" -}}
{{- $root := index . 0 -}}
{{- $port := (get $root.Values (index . 1)).adminPort -}}
{{ if and $port (not $root.Values.podMonitor.enabled) }}127.0.0.1{{ else }}{{ $root.Values.bindAddress }}{{ end }}:{{ $port | default 8080 }}
{{- end }}

{{/* stage. The flags that every daemon takes, and then the user's. */}}
{{- define "podpath.daemonArgs" -}}
{{- $root := index . 0 -}}
- "--admin-address={{ include "podpath.adminAddress" . }}"
- --log-format={{ $root.Values.logFormat }}
- --log-level={{ $root.Values.logLevel }}
{{- range (get $root.Values (index . 1)).args }}
- {{ quote . }}
{{- end }}
{{- end }}

{{/* stage, probe's path */}}
{{- define "podpath.probe" -}}
{{- $port := (get (index . 0).Values (index . 1)).adminPort -}}
httpGet: {path: {{ index . 2 }}, port: admin{{ if $port }}, host: 127.0.0.1{{ end }}}
timeoutSeconds: 5
{{- end }}

{{/* The user's variables for a container that exports no spans, as JSON. A collector's token goes to no such container. */}}
{{- define "podpath.envWithoutTokens" -}}
{{- $kept := list }}
{{- range .Values.env }}{{ if not (hasPrefix "OTEL_" .name) }}{{ $kept = append $kept . }}{{ end }}{{ end }}
{{- toJson $kept }}
{{- end }}

{{/* stage, the container's other ports. What every daemon's container has, but for its mounts. */}}
{{- define "podpath.daemon" -}}
{{- $root := index . 0 -}}
{{- $stage := get $root.Values (index . 1) -}}
{{- $exportsSpans := has (index . 1) (include "podpath.beside.all" $root | fromJsonArray | concat (list "webhook" "scheduler" "controllers" "spans")) -}}
{{ include "podpath.image" $root }}
resources: {{ toJson $stage.resources }}
ports: {{ slice . 2 | concat (list (dict "name" "admin" "containerPort" ($stage.adminPort | default 8080))) | toJson }}
env:
  - name: NODE_NAME
    valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
  - name: POD_NAME
    valueFrom: {fieldRef: {fieldPath: metadata.name}}
  {{- range $exportsSpans | ternary $root.Values.env (include "podpath.envWithoutTokens" $root | fromJsonArray) }}
  - {{ toJson . }}
  {{- end }}
readinessProbe:
  {{- include "podpath.probe" (list $root (index . 1) "/readyz") | nindent 2 }}
  periodSeconds: 2
livenessProbe:
  {{- include "podpath.probe" (list $root (index . 1) "/healthz") | nindent 2 }}
  failureThreshold: 6
{{- end }}

{{/* stage, name */}}
{{- define "podpath.disruptionBudget" -}}
{{- $root := index . 0 -}}
{{- if gt (int (get $root.Values (index . 1)).replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "podpath.metadata" (list $root (index . 2)) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {podpath.dev/stage: {{ index . 1 }}}
{{- end }}
{{- end }}
