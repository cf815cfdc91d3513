{{/*
What webhook.policies needs, as JSON: `resources`, those that the policies match; `params`, the rules to read the params
that are not among the files; and `authorizer`.
*/}}
{{- define "podpath.policyNeeds" -}}
{{- $objects := list }}
{{- $authorizer := false }}
{{- range .Values.webhook.policies }}
{{- $authorizer = or $authorizer (contains "authorizer" .) }}
{{- /* JSON files may have one object after another, each from the start of a line. */}}
{{- range regexSplit "(?m)^---(?:[ \\t\\r].*)?$" (regexReplaceAll "(?m)\\}\\s*^\\{" . "}\n---\n{") -1 }}
{{- $document := fromYaml . }}
{{- $objects = concat $objects ($document.items | default (list $document)) }}
{{- end }}
{{- end }}

{{- $known := dict }}
{{- $resources := list }}
{{- range $objects }}
{{- $_ := set $known (list .kind (dig "metadata" "namespace" "" .) (dig "metadata" "name" "" .) | toJson) . }}
{{- range dig "spec" "matchConstraints" "resourceRules" list . }}
{{- range .resources }}{{ $resources = append $resources (toString . | splitList "/" | first) }}{{ end }}
{{- end }}
{{- end }}

{{- $params := list }}
{{- range $binding := $objects }}
{{- with dig "spec" "paramRef" dict $binding }}
{{- $policy := get $known (list (trimSuffix "Binding" $binding.kind) "" $binding.spec.policyName | toJson) | default dict }}
{{- $param := dig "spec" "paramKind" dict $policy }}
{{- $inFiles := or (hasKey $known (list $param.kind "" .name | toJson)) (hasKey $known (list $param.kind .namespace .name | toJson)) }}
{{- if and $param.kind $param.apiVersion (not $inFiles) }}
{{- $rule := dict "apiGroups" (list (include "podpath.apiGroup" $param.apiVersion)) "verbs" (list "list" "watch") }}
{{- $_ := set $rule "resources" (list (include "podpath.plural" $param.kind)) }}
{{- with .name }}{{ $_ := set $rule "resourceNames" (list .) }}{{ end }}
{{- $params = append $params $rule }}
{{- end }}
{{- end }}
{{- end }}
{{- dict "resources" (uniq $resources) "params" (uniq $params) "authorizer" $authorizer | toJson }}
{{- end }}
