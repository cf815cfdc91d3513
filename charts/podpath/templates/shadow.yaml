{{- define "podpath.shadow.rights" -}}
cluster:
  - apiGroups: [""]
    resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, replicationcontrollers, resourcequotas, services]
    verbs: [list, watch]
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, devicetaintrules, resourceclaims, resourceslices], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io, scheduling.volcano.sh, scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [elasticquotas], verbs: [list, watch]}
{{- end }}

{{- if or (include "podpath.shadows" (list . "scheduler")) (include "podpath.shadows" (list . "controllers")) }}
{{- $header := dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration" }}
{{- $config := merge (deepCopy .Values.scheduler.config) $header | toYaml }}
{{- include "podpath.account" (dict "root" . "name" "podpath-shadow" "rights" (include "podpath.shadow.rights" .)) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "podpath.metadata" (list . "podpath-shadow") | nindent 2 }}
data:
  config.yaml: | {{- $config | nindent 4 }}
{{- range $stage, $program := dict "scheduler" "rust-scheduler" "controllers" "podpath-controllers" }}
{{- if include "podpath.shadows" (list $ $stage) }}
{{- /* Each is placed as `shadow` says, and needs the resources of the stage that it is a shadow of. */}}
{{- $key := print "shadow" (title $stage) }}
{{- $own := dict "nodeSelector" dict "tolerations" list "resources" (get $.Values $stage).resources }}
{{- $_ := set $.Values $key (merge (deepCopy ($.Values.shadow | default dict)) $own) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "podpath.metadata" (list $ (print "podpath-shadow-" $stage)) | nindent 2 }}
spec:
  replicas: 1
  serviceName: podpath-shadow-{{ $stage }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {podpath.dev/stage: shadow-{{ $stage }}}
  template:
    metadata: {{- include "podpath.podMetadata" (dict "root" $ "stage" $key "config" $config) | nindent 6 }}
    spec:
      {{- include "podpath.placement" (list $ $key "podpath-shadow" "") | nindent 6 }}
      containers:
        - name: {{ $stage }}
          command: [{{ $program }}]
          args:
            - --shadow
            {{- if eq $stage "scheduler" }}
            - --config=/etc/podpath/scheduler/config.yaml
            {{- end }}
            {{- include "podpath.daemonArgs" (list $ $key) | nindent 12 }}
          {{- include "podpath.daemon" (list $ $key) | nindent 10 }}
          {{- include "podpath.unprivileged" $ | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/podpath/scheduler, readOnly: true}
      volumes:
        - name: config
          configMap: {name: podpath-shadow}
{{- end }}
{{- end }}
{{- end }}
