{{/* Which stages the values ask for. `helm upgrade --reuse-values` brings none of the keys that the installed chart lacked. */}}

{{/* Their sections of the values, as a JSON list. */}}
{{- define "podpath.stages" -}}
{{ concat (list "webhook" "controllers" "scheduler") (include "podpath.beside.all" . | fromJsonArray) (list "shim" "cni") | toJson }}
{{- end }}

{{/* Takes a list of the root context and a stage. Empty unless that stage's shadow runs. */}}
{{- define "podpath.shadows" -}}
{{- $values := (index . 0).Values.AsMap -}}
{{ if or (dig "shadow" "enabled" false $values) (dig (index . 1) "shadow" false $values) }}true{{ end }}
{{- end }}

{{/* Takes the same. Empty unless the stage itself runs. `auto` means that it does, unless a shadow stands in its place. */}}
{{- define "podpath.runs" -}}
{{ if and (dig (index . 1) "enabled" false (index . 0).Values.AsMap) (not (include "podpath.shadows" .)) }}true{{ end }}
{{- end }}

{{/* Empty if the release has only shadows, or nothing at all. */}}
{{- define "podpath.hasStages" -}}
{{ range include "podpath.stages" . | fromJsonArray }}{{ include "podpath.runs" (list $ .) }}{{ end }}
{{- end }}

{{/* The names that the release's scheduler serves, as a JSON list. */}}
{{- define "podpath.schedulerNames" -}}
{{- $names := list }}
{{- if include "podpath.runs" (list . "scheduler") }}
{{- range .Values.scheduler.config.profiles | default (list dict) }}
{{- $names = append $names (.schedulerName | default "rust-scheduler") }}
{{- end }}
{{- end }}
{{- toJson $names }}
{{- end }}

{{/* Empty unless the webhook has a scheduler to route pods to. Its args may say that one runs outside the chart. */}}
{{- define "podpath.canRoute" -}}
{{ if or (has "rust-scheduler" (include "podpath.schedulerNames" . | fromJsonArray)) (has "--routing=true" .Values.webhook.args) }}true{{ end }}
{{- end }}

{{/* Fails, and names every value that contradicts another. */}}
{{- define "podpath.checkValues" -}}
{{- $values := .Values.AsMap }}
{{- $faults := list }}
{{- range include "podpath.stages" . | fromJsonArray }}
{{- if eq (dig . "enabled" false $values | toString) "true" }}
{{- if dig "shadow" "enabled" false $values }}
{{- $faults = append $faults (printf "shadow.enabled installs nothing else, so %s.enabled must be false" .) }}
{{- else if dig . "shadow" false $values }}
{{- $faults = append $faults (printf "%s.shadow and %s.enabled cannot both be true" . .) }}
{{- end }}
{{- end }}
{{- end }}
{{- if and $faults (dig "shadow" "enabled" false $values) }}
{{- $faults = append $faults "scheduler.shadow and controllers.shadow each give one shadow, beside any other stage" }}
{{- $faults = append $faults "If you did not set these, upgrade with --reset-then-reuse-values in place of --reuse-values" }}
{{- end }}
{{- if and .Values.webhook.policies .Values.webhook.existingPolicies }}
{{- $faults = append $faults "give webhook.policies or webhook.existingPolicies, not both" }}
{{- end }}
{{- with $faults }}{{ fail (join ". " .) }}{{ end }}
{{- end }}
