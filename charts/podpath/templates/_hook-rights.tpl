{{/*
A hook's rights. Takes a dict of root, and what the hook does: guards, guardsControllers, guardsNetwork, withdraws,
cleansUp with stale, undoesMoves, and uninstalls with mover.
*/}}
{{- define "podpath.hook.rights" -}}
{{- $home := .root.Release.Namespace }}
{{- $probesElsewhere := ne (include "podpath.leaseNamespace" .root) $home }}
{{- $runsPods := or .guardsNetwork .cleansUp -}}
cluster:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [namespaces, pods], verbs: [list]}
  {{- if .guards }}
  # To find the templates that name our scheduler.
  - {apiGroups: [""], resources: [replicationcontrollers], verbs: [list]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [list]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [list]}
  {{- end }}
  {{- if .guardsControllers }}
  - {apiGroups: [apps], resources: [deployments, replicasets], resourceNames: [podpath-stock-probe], verbs: [get, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kube-controller-manager], verbs: [get]}
  {{- if $probesElsewhere }}
  - {apiGroups: [apps], resources: [deployments, replicasets], verbs: [create]}
  {{- end }}
  {{- end }}
  {{- if .guardsNetwork }}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list]}
  {{- end }}
  {{- if .undoesMoves }}
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  {{- end }}
  {{- if .cleansUp }}
  - {apiGroups: [""], resources: [pods], verbs: [watch, delete]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [podpath]
    verbs: {{ .uninstalls | ternary "[delete]" "[list, watch]" }}
  {{- end }}
  {{- range .stale }}
  {{- if ne .namespace $home }}
  - {apiGroups: [{{ quote .group }}], resources: [{{ .resource }}], resourceNames: [{{ quote .name }}], verbs: [get, delete]}
  {{- end }}
  {{- end }}
local:
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch{{ if $runsPods }}, create, delete{{ end }}]}
  {{- if .guards }}
  - {apiGroups: [apps], resources: [statefulsets], resourceNames: [rust-scheduler], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [rust-scheduler], verbs: [get]}
  {{- end }}
  {{- if .guardsControllers }}
  - {apiGroups: [apps], resources: [deployments, replicasets], verbs: [create]}
  {{- end }}
  {{- if .withdraws }}
  - {apiGroups: [""], resources: [secrets], verbs: [deletecollection]}
  {{- end }}
  {{- with .mover }}
  - {apiGroups: [apps], resources: [statefulsets], resourceNames: [podpath-{{ . }}], verbs: [delete]}
  {{- end }}
  {{- if .uninstalls }}
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [podpath-cri-shim, podpath-node], verbs: [delete]}
  - {apiGroups: [batch], resources: [jobs], verbs: [delete]}
  {{- end }}
  {{- range .stale }}
  {{- if eq .namespace $home }}
  - {apiGroups: [{{ quote .group }}], resources: [{{ .resource }}], resourceNames: [{{ quote .name }}], verbs: [get, delete]}
  {{- end }}
  {{- end }}
limits:
  {{- include "podpath.limit.nodeLabels" (list "podpath.dev/shim" "podpath.dev/cni") | nindent 2 }}
  {{- if .guardsControllers }}
  {{- include "podpath.limit.probes" (list "deployments" "replicasets") | nindent 2 }}
  {{- end }}
  {{- if .undoesMoves }}
  {{- include "podpath.limit.moves" . | nindent 2 }}
  {{- end }}
  {{- if $runsPods }}
  - apiGroups: [""]
    resources: [pods]
    operations: [CREATE]
    only: >-
      object.spec.?automountServiceAccountToken.orValue(true) == false && object.spec.serviceAccountName == 'default'
      && object.spec.containers.exists(container, container.?command.orValue([]) in
      [['podpath-cri-shim', 'uninstall', '--enter-host'], ['podpath-installer', 'leave-network', '/etc/cni/net.d']])
    message: it may create only the pods that take podpath off a node
  - apiGroups: [""]
    resources: [pods]
    operations: [DELETE]
    only: request.namespace == '{{ $home }}' || !has(oldObject.spec.nodeName) && oldObject.spec.schedulerName == 'rust-scheduler'
    message: outside its namespace, it may delete only pods that wait for rust-scheduler
  {{- end }}
  {{- if .withdraws }}
  - apiGroups: [""]
    resources: [secrets]
    operations: [DELETE]
    only: >-
      oldObject.type == 'helm.sh/release.v1' && oldObject.metadata.labels.name == '{{ .root.Release.Name }}'
      && oldObject.metadata.labels.status.startsWith('pending-')
    message: it may delete only Helm's record of the step that it refuses
  {{- end }}
{{- end }}
