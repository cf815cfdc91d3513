{{- /*
The hooks go by what the cluster and its nodes have, since no earlier revision's values can be known here. Every revision
has all three, because a rollback runs the hooks of the revision that it goes to.
*/}}
{{- include "podpath.checkValues" . }}
{{- $values := .Values }}
{{- $hasWebhook := include "podpath.runs" (list . "webhook") }}
{{- $mover := include "podpath.runs" (list . "move") | empty | ternary "" (include "podpath.beside.stage" .) }}
{{- $needStock := print "--need-stock=" (include "podpath.leaseNamespace" .) }}
{{- $networkRemover := print "--network-remover=" (include "podpath.hook.networkRemover" . | fromYaml | toJson) }}
{{- $cleanup := list $networkRemover (print "--shim-remover=" (include "podpath.hook.shimRemover" . | fromYaml | toJson)) }}
{{- $stale := include "podpath.staleObjects" . | fromJson }}
{{- range $path, $_ := $stale }}{{ $cleanup = append $cleanup (print "--stale=" $path) }}{{ end }}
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

{{- $args := list "prepare" }}
{{- $events := "pre-upgrade,pre-rollback" }}
{{- if not $values.controllers.enabled }}{{ $args = append $args $needStock }}{{ end }}
{{- if not $values.cni.enabled }}{{ $args = append $args $networkRemover }}{{ end }}
{{- range include "podpath.schedulerNames" . | fromJsonArray }}{{ $args = append $args (print "--scheduler=" .) }}{{ end }}
{{- $policies := "" }}
{{- if and $hasWebhook (or $values.webhook.policies $values.webhook.existingPolicies) }}
{{- $policies = $values.webhook.existingPolicies | default "podpath-next-policies" }}
{{- $paramRules := concat (include "podpath.policyNeeds" . | fromJson).params ($values.webhook.paramRules | default list) }}
{{- $load := list "--" (print "--param-rules=" ($paramRules | default list | toJson)) "/etc/podpath/policies" .Release.Namespace }}
{{- $args = concat $args $load $values.webhook.excludeNamespaces }}
{{- $events = print "pre-install," $events }}
{{- with $values.webhook.policies }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "podpath.metadata" (list $ $policies) | nindent 2 }}
  annotations:
    helm.sh/hook: {{ $events }}
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- $rights := include "podpath.hook.rights" (dict "root" . "guards" true "guardsControllers" (not $values.controllers.enabled) "guardsNetwork" (not $values.cni.enabled) "withdraws" true) }}
{{- include "podpath.hook" (dict "root" . "name" "prepare" "events" $events "args" $args "rights" $rights "policies" $policies) }}

{{- /* Helm 3 counts a DaemonSet as ready with one pod missing, and no Helm waits for nodes. */}}
{{- $args = prepend $cleanup "settle" }}
{{- $events = "post-upgrade,post-rollback" }}
{{- if not (include "podpath.canRoute" .) }}{{ $args = append $args "--no-routing" }}{{ end }}
{{- if not $mover }}{{ $args = append $args "--no-moves" }}{{ end }}
{{- if $values.shim.enabled }}{{ $args = append $args "podpath-cri-shim" }}{{ end }}
{{- if $values.cni.enabled }}{{ $args = append $args "podpath-node" }}{{ end }}
{{- if $values.controllers.enabled }}{{ $args = append $args "podpath-controllers" }}{{ end }}
{{- if or $values.shim.enabled $values.cni.enabled }}
{{- $events = print "post-install," $events }}
{{- if $values.spans.enabled }}{{ $args = append $args "podpath-spans" }}{{ end }}
{{- end }}
{{- $rights = include "podpath.hook.rights" (dict "root" . "cleansUp" true "stale" $stale "undoesMoves" (not $mover) "uninstalls" false) }}
{{- include "podpath.hook" (dict "root" . "name" "ready" "events" $events "args" $args "rights" $rights) }}

{{- $args = concat (list "remove" $needStock) $cleanup }}
{{- if $hasWebhook }}{{ $args = append $args "--unregister" }}{{ end }}
{{- with $mover }}{{ $args = append $args (print "--mover=" .) }}{{ end }}
{{- $rights = include "podpath.hook.rights" (dict "root" . "guards" true "guardsControllers" true "guardsNetwork" true "cleansUp" true "stale" $stale "undoesMoves" true "uninstalls" true "mover" $mover) }}
{{- include "podpath.hook" (dict "root" . "name" "remove" "events" "pre-delete" "args" $args "rights" $rights) }}
