{{/*
The controllers that work beside stock's share one pod. Each has a section of the values, and two templates:
podpath.SECTION.rights, as podpath.account takes them but for its Lease, and podpath.SECTION.container, with args and ports.
*/}}

{{/* Their sections, as a JSON list. */}}
{{- define "podpath.beside.all" -}}
{{ list "pullAhead" "move" "promptReadiness" | toJson }}
{{- end }}

{{/* Those that are on. */}}
{{- define "podpath.beside.on" -}}
{{- $on := list }}
{{- range include "podpath.beside.all" . | fromJsonArray }}
{{- if include "podpath.runs" (list $ .) }}{{ $on = append $on . }}{{ end }}
{{- end }}
{{- toJson $on }}
{{- end }}

{{/* The pod's stage, which is the first that is on. Its account and StatefulSet are podpath-STAGE. Empty if none is on. */}}
{{- define "podpath.beside.stage" -}}
{{ include "podpath.beside.on" . | fromJsonArray | first | default "" | kebabcase }}
{{- end }}

{{/* The rights of those that are on. Where several of them limit one kind of request, it must meet one of their limits. */}}
{{- define "podpath.beside.rights" -}}
{{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") }}
{{- $cluster := list }}
{{- $local := list (merge (dict "verbs" (list "create")) $leases) }}
{{- $limits := dict }}
{{- range include "podpath.beside.on" . | fromJsonArray }}
{{- $own := include (printf "podpath.%s.rights" .) $ | fromYaml }}
{{- with $own.Error }}{{ fail . }}{{ end }}
{{- $lease := printf "podpath-%s" (kebabcase .) }}
{{- $cluster = concat $cluster ($own.cluster | default list) }}
{{- $local = append (concat $local ($own.local | default list)) (merge (dict "resourceNames" (list $lease) "verbs" (list "get" "patch")) $leases) }}
{{- range $limit := concat (include "podpath.limit.lease" $lease | fromYamlArray) ($own.limits | default list) }}
{{- range $resource := $limit.resources }}
{{- range $operation := $limit.operations }}
{{- $key := print $resource " " $operation }}
{{- $one := merge (dict "resources" (list $resource) "operations" (list $operation)) $limit }}
{{- with get $limits $key }}
{{- $_ := set $one "only" (printf "(%s) || (%s)" (trim .only) (trim $limit.only)) }}
{{- $_ := set $one "message" (printf "%s; or %s" .message $limit.message) }}
{{- end }}
{{- $_ := set $limits $key $one }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- $sorted := list }}
{{- range $limits }}{{ $sorted = append $sorted . }}{{ end }}
{{- dict "cluster" $cluster "local" $local "limits" $sorted | toYaml }}
{{- end }}
