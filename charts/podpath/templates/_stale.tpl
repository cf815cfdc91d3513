{{/* Takes a kind. Its resource's name, by the rule that nearly every kind follows. */}}
{{- define "podpath.plural" -}}
{{- $kind := lower . -}}
{{ if eq $kind "endpoints" }}{{ $kind }}
{{- else if regexMatch "[^aeiou]y$" $kind }}{{ trimSuffix "y" $kind }}ies
{{- else if regexMatch "(s|x|ch|sh)$" $kind }}{{ $kind }}es
{{- else }}{{ $kind }}s{{ end }}
{{- end }}

{{/* Takes an apiVersion. */}}
{{- define "podpath.apiGroup" -}}
{{ if contains "/" . }}{{ dir . }}{{ end }}
{{- end }}

{{/*
Takes a list of the root context, and values to lay over the release's. The objects that the chart then has, as JSON: from
each one's API path to its group, resource, namespace and name.
*/}}
{{- define "podpath.objects" -}}
{{- $root := index . 0 }}
{{- $context := merge (dict "Values" (deepCopy $root.Values)) (pick $root "Capabilities" "Chart" "Files" "Release" "Template") }}
{{- range $section, $settings := index . 1 }}
{{- $merged := get $context.Values $section | default dict }}
{{- range $key, $value := $settings }}{{ $_ := set $merged $key $value }}{{ end }}
{{- $_ := set $context.Values $section $merged }}
{{- end }}
{{- $objects := dict }}
{{- range list "beside" "cni" "controllers" "flow-schema" "monitoring" "move" "pod-monitor" "priority-class" "prompt-readiness" "pull-ahead" "scheduler" "shadow" "shim" "spans" "webhook" }}
{{- range include (printf "%s/%s.yaml" $root.Template.BasePath .) $context | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- with $object.Error }}{{ fail . }}{{ end }}
{{- if $object.kind }}
{{- $group := include "podpath.apiGroup" $object.apiVersion }}
{{- $resource := include "podpath.plural" $object.kind }}
{{- $namespace := $object.metadata.namespace | default "" }}
{{- $parts := list (empty $group | ternary "/api" "/apis") $object.apiVersion }}
{{- if $namespace }}{{ $parts = concat $parts (list "namespaces" $namespace) }}{{ end }}
{{- $path := concat $parts (list $resource $object.metadata.name) | join "/" }}
{{- $_ := set $objects $path (dict "group" $group "resource" $resource "namespace" $namespace "name" $object.metadata.name) }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $objects }}
{{- end }}

{{/* In that form, the objects that the chart has only with other values. A step that failed may have left them. */}}
{{- define "podpath.staleObjects" -}}
{{- $on := dict "enabled" true "shadow" false }}
{{- $everything := dict "shadow" (dict "enabled" false) }}
{{- range concat (include "podpath.stages" . | fromJsonArray) (list "flowSchema" "podMonitor" "prometheusRule" "dashboard") }}
{{- $_ := set $everything . $on }}
{{- end }}
{{- /* More replicas bring a disruption budget, and each of the scheduler's has a Service. */}}
{{- range list "webhook" "scheduler" }}
{{- $_ := set $everything . (merge (dict "replicas" (max 5 (get $.Values .).replicas)) $on) }}
{{- end }}
{{- $_ := set $everything "cni" (dict "enabled" true "networkPolicy" true) }}
{{- $_ := set $everything "spans" (dict "enabled" true "readers" (list (dict "kind" "Group" "name" "any"))) }}
{{- $stale := include "podpath.objects" (list . $everything) | fromJson }}
{{- /* The pod beside stock's has another name once those before are off. */}}
{{- range include "podpath.beside.all" . | fromJsonArray | initial }}
{{- $_ := set $everything . (dict "enabled" false) }}
{{- $stale = merge $stale (include "podpath.objects" (list $ $everything) | fromJson) }}
{{- end }}
{{- $stale = merge $stale (include "podpath.objects" (list . (dict "shadow" (dict "enabled" true))) | fromJson) }}
{{- range $path, $_ := include "podpath.objects" (list . dict) | fromJson }}{{ $_ := unset $stale $path }}{{ end }}
{{- toJson $stale }}
{{- end }}
