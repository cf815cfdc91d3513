{{/*
A service account with its rights. Takes a dict of root, name, and optionally: rights, a YAML text whose `cluster` and
`local` list rules for the whole cluster and for one namespace; namespace, for those local rules; and annotations.

The rights' `limits` say what RBAC cannot. Each has apiGroups, resources and operations; `only`, an expression that such a
request of this account must meet; and the message for one that does not.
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
{{- with $rights.limits }}
{{- $metadata = deepCopy $metadata }}
{{- /* A hook's limits come before its rights, and go after them. */}}
{{- if $.annotations }}{{ $_ := set $metadata.annotations "helm.sh/hook-weight" "-2" }}{{ end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  matchConstraints:
    resourceRules:
      {{- range . }}
      - {{ pick . "apiGroups" "resources" "operations" | merge (dict "apiVersions" (list "*")) | toJson }}
      {{- end }}
  matchConditions:
    - name: account
      expression: request.userInfo.username == 'system:serviceaccount:{{ $home }}:{{ $.name }}'
  validations:
    {{- range . }}
    {{- $applies := printf "request.resource.resource in %s && request.operation in %s" (toJson .resources) (toJson .operations) }}
    - expression: {{ printf "!(%s) || (%s)" $applies (trim .only) | quote }}
      message: {{ quote .message }}
      reason: Forbidden
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- toYaml $metadata | nindent 2 }}
spec: {policyName: {{ $.name }}, validationActions: [Deny]}
{{- end }}
{{- end }}

{{/* A limit to Leases of one name, which it takes. RBAC cannot limit `create` by name. */}}
{{- define "podpath.limit.lease" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  operations: [CREATE]
  only: object.metadata.name == '{{ . }}'
  message: it may create only the Lease {{ . }}
{{- end }}

{{/* A limit to creating the objects that find out whether stock's controllers run. It takes their resources. */}}
{{- define "podpath.limit.probes" -}}
- apiGroups: [apps]
  resources: {{ toJson . }}
  operations: [CREATE, UPDATE]
  only: "object.metadata.name == 'podpath-stock-probe' ? object.spec.replicas == 0 : request.operation == 'UPDATE'"
  message: it may create only podpath-stock-probe, with no replicas
{{- end }}

{{/* A limit to changing some of a node's labels, which it takes. */}}
{{- define "podpath.limit.nodeLabels" -}}
- apiGroups: [""]
  resources: [nodes]
  operations: [UPDATE]
  only: >-
    object.spec == oldObject.spec
    {{- range list "annotations" "finalizers" "ownerReferences" }}
    && object.metadata.?{{ . }} == oldObject.metadata.?{{ . }}
    {{- end }}
    && [object, oldObject].all(node, node.metadata.?labels.orValue({}).all(key,
    key in {{ toJson . }} || object.metadata.?labels[?key] == oldObject.metadata.?labels[?key]))
  message: it may change nothing of a node but {{ join " and " . }}
{{- end }}
