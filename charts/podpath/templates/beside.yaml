{{- $on := include "podpath.beside.on" . | fromJsonArray }}
{{- if $on }}
{{- $section := first $on }}
{{- $stage := include "podpath.beside.stage" . }}
{{- $name := print "podpath-" $stage }}
{{- $leases := include "podpath.leaseNamespace" . }}

{{- /* The pod takes each value from the first section that sets it, and the args of all. */}}
{{- $values := dict }}
{{- $controllers := list }}
{{- $args := list }}
{{- $usersArgs := list }}
{{- $ports := list }}
{{- range $on }}
{{- $own := get $.Values . | deepCopy }}
{{- $container := include (printf "podpath.%s.container" .) $ | fromYaml }}
{{- with $container.Error }}{{ fail . }}{{ end }}
{{- $controllers = append $controllers (kebabcase .) }}
{{- $args = concat $args ($container.args | default list) }}
{{- $usersArgs = concat $usersArgs ($own.args | default list) }}
{{- $ports = concat $ports ($container.ports | default list) }}
{{- $values = merge $values $own }}
{{- end }}
{{- $_ := set $values "args" $usersArgs }}
{{- /* `helm upgrade --reuse-values` brings none of the defaults that the installed chart lacked. */}}
{{- $values = merge $values (dict "tolerations" list "resources" dict) }}
{{- $root := merge (dict "Values" (deepCopy .Values)) (pick . "Chart" "Release") }}
{{- $_ := set $root.Values $section $values }}

{{- include "podpath.account" (dict "root" . "name" $name "namespace" $leases "rights" (include "podpath.beside.rights" .)) }}
---
# Not a Deployment, since the controllers of those may be ours.
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "podpath.metadata" (list . $name) | nindent 2 }}
spec:
  replicas: {{ $values.replicas | default 1 }}
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {podpath.dev/stage: {{ $stage }}}
  template:
    metadata: {{- include "podpath.podMetadata" (dict "root" $root "stage" $section "spans" "all") | nindent 6 }}
    spec:
      {{- include "podpath.placement" (list $root $section $name "podpath") | nindent 6 }}
      {{- if gt (int ($values.replicas | default 1)) 1 }}
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {podpath.dev/stage: {{ $stage }}}}}
      {{- end }}
      containers:
        - name: {{ $stage }}
          command: [podpath-controllers]
          args:
            - --controllers={{ join "," $controllers }}
            {{- range $args }}
            - {{ quote . }}
            {{- end }}
            - --leader-elect-resource-namespace={{ $leases }}
            - --spans={{ .Values.spans.enabled }}
            {{- include "podpath.daemonArgs" (list $root $section) | nindent 12 }}
          {{- include "podpath.daemon" (concat (list $root $section) $ports) | nindent 10 }}
          {{- include "podpath.unprivileged" . | nindent 10 }}
          volumeMounts: {{ toJson .Values.volumeMounts }}
      volumes: {{ toJson .Values.volumes }}
{{- end }}
