{{- define "podpath.ready.rights" -}}
cluster:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
local:
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
{{- end }}

{{- /* Helm 3 counts a DaemonSet as ready with one pod missing, and no Helm waits for nodes. */}}
{{- $sets := list }}
{{- if .Values.shim.enabled }}{{ $sets = append $sets "podpath-cri-shim" }}{{ end }}
{{- if .Values.cni.enabled }}{{ $sets = append $sets "podpath-node" }}{{ end }}
{{- if $sets }}
{{- $hook := dict "root" . "name" "podpath-ready" "events" "post-install,post-upgrade,post-rollback" "onNodes" true }}
{{- include "podpath.hook" (merge $hook (dict "args" (prepend $sets "wait") "rights" (include "podpath.ready.rights" .))) }}
{{- end }}
