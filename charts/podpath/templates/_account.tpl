{{/*
A service account with its rights. Takes a dict of root, name, and optionally: rights, a YAML text whose `cluster` and
`local` list rules for the whole cluster and for one namespace; namespace, for those local rules; and annotations.
*/}}
{{- define "podpath.account" -}}
{{- $rights := fromYaml (.rights | default "{}") -}}
{{- with $rights.Error }}{{ fail . }}{{ end }}
{{- $metadata := dict "name" .name "labels" (include "podpath.labels" .root | fromYaml) -}}
{{- with .annotations }}{{ $_ := set $metadata "annotations" . }}{{ end }}
{{- $home := .root.Release.Namespace }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- merge (dict "namespace" $home) $metadata | toYaml | nindent 2 }}
automountServiceAccountToken: {{ not (empty $rights) }}
{{- range $scope, $kind := dict "cluster" "ClusterRole" "local" "Role" }}
{{- with get $rights $scope }}
{{- $placed := eq $kind "Role" | ternary (merge (dict "namespace" ($.namespace | default $home)) $metadata) $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $placed | nindent 2 }}
rules: {{- toYaml . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $placed | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $.name }}, namespace: {{ quote $home }}}
{{- end }}
{{- end }}
{{- end }}
