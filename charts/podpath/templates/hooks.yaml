{{- /* The hooks go by what the cluster and its nodes have, since no earlier revision's values can be known here. */}}

{{- define "podpath.hook.rights" -}}
cluster:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  {{- if .removesShim }}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  {{- end }}
  {{- if .needsStock }}
  - apiGroups: [apps]
    resources: [deployments, replicasets]
    resourceNames: [podpath-stock-probe]
    verbs: [get, patch]
  {{- if .probesElsewhere }}
  - {apiGroups: [apps], resources: [deployments, replicasets], verbs: [create]}
  {{- end }}
  {{- end }}
  {{- if .removesAgents }}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list]}
  {{- end }}
  {{- if .unregisters }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [podpath]
    verbs: [delete]
  {{- end }}
local:
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  {{- if .removesShim }}
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [podpath-cri-shim], verbs: [delete]}
  - {apiGroups: [""], resources: [pods], verbs: [create, delete]}
  {{- end }}
  {{- if .needsStock }}
  - {apiGroups: [apps], resources: [deployments, replicasets], verbs: [create]}
  {{- end }}
{{- end }}

{{- /* Shadows leave nothing to undo. But an upgrade to them takes the stages away, which needs its hooks. */}}
{{- $isShadow := include "podpath.isShadow" . }}
{{- if or (not $isShadow) .Release.IsUpgrade }}
{{- $values := .Values }}
{{- $needStock := print "--need-stock=" (include "podpath.leaseNamespace" .) }}
{{- $elsewhere := ne (include "podpath.leaseNamespace" .) .Release.Namespace }}
{{- $onEachNode := print "--on-each-node=" (include "podpath.hook.shimRemover" .) }}
---
# Helm makes this last of all, and deletes it at once. So a Job that finds it was applied as a plain object.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "podpath.metadata" (list . "podpath-not-a-hook") | nindent 2 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback,post-delete
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  applied: "true"

{{- $args := $values.controllers.enabled | ternary (list "prepare") (list "prepare" $needStock) }}
{{- if not $values.cni.enabled }}{{ $args = append $args "--removes-agents" }}{{ end }}
{{- $rights := include "podpath.hook.rights" (dict "removesAgents" (not $values.cni.enabled) "needsStock" (not $values.controllers.enabled) "probesElsewhere" $elsewhere) }}
{{- include "podpath.hook" (dict "root" . "name" "prepare" "events" "pre-upgrade,pre-rollback" "args" $args "rights" $rights) }}

{{- /* Helm 3 counts a DaemonSet as ready with one pod missing, and no Helm waits for nodes. */}}
{{- $args = list "settle" $onEachNode }}
{{- $events := "post-upgrade,post-rollback" }}
{{- if $values.shim.enabled }}{{ $args = append $args "podpath-cri-shim" }}{{ end }}
{{- if $values.cni.enabled }}{{ $args = append $args "podpath-node" }}{{ end }}
{{- if $values.controllers.enabled }}{{ $args = append $args "podpath-controllers" }}{{ end }}
{{- if or $values.shim.enabled $values.cni.enabled }}
{{- $events = print "post-install," $events }}
{{- if $values.spans.enabled }}{{ $args = append $args "podpath-spans" }}{{ end }}
{{- end }}
{{- $rights = include "podpath.hook.rights" (dict "removesShim" true) }}
{{- include "podpath.hook" (dict "root" . "name" "ready" "events" $events "args" $args "rights" $rights) }}

{{- if not $isShadow }}
{{- $args = list "remove" $needStock "--daemon-set=podpath-cri-shim" "--marked-nodes" $onEachNode }}
{{- if $values.webhook.enabled }}{{ $args = append $args "--webhook=podpath" }}{{ end }}
{{- $rights = include "podpath.hook.rights" (dict "removesAgents" true "removesShim" true "needsStock" true "probesElsewhere" $elsewhere "unregisters" $values.webhook.enabled) }}
{{- include "podpath.hook" (dict "root" . "name" "remove" "events" "pre-delete" "args" $args "rights" $rights) }}
{{- end }}
{{- end }}
