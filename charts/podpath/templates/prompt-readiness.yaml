{{- define "podpath.promptReadiness.rights" -}}
cluster:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
limits:
  - apiGroups: [""]
    resources: [pods]
    operations: [UPDATE]
    only: >-
      object.spec == oldObject.spec
      {{- range list "labels" "finalizers" "ownerReferences" }}
      && object.metadata.?{{ . }} == oldObject.metadata.?{{ . }}
      {{- end }}
      && [object, oldObject].all(pod, pod.metadata.?annotations.orValue({}).all(key, key == 'podpath.dev/readiness-prompts'
      || object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key]))
    message: it may change nothing of a pod but the annotation podpath.dev/readiness-prompts
{{- end }}

{{- define "podpath.promptReadiness.container" -}}
args: []
{{- end }}
