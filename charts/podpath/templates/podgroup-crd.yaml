{{- if and .Values.scheduler.enabled .Values.scheduler.installCRD }}
{{- $crd := .Files.Get "files/podgroup-crd.json" | fromJson }}
{{- $present := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $owner := list (dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $present) (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $present) }}
{{- if or (not $present) (deepEqual $owner (list .Release.Namespace .Release.Name)) }}
{{- /* Deleting it would delete every PodGroup. */}}
{{- toYaml (merge $crd (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep")))) }}
{{- end }}
{{- end }}
