{{- define "podpath.scheduler.lease" -}}
{{ dig "leaderElection" "resourceName" "rust-scheduler" .Values.scheduler.config }}
{{- end }}

{{- define "podpath.scheduler.rights" -}}
cluster:
  - {apiGroups: [""], resources: [namespaces, nodes, replicationcontrollers, resourcequotas, services], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list, watch, patch]}
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, devicetaintrules, resourceslices], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, list, watch, patch, update, create, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [patch, update]}
  # From Kubernetes 1.36, writing an allocation or a reservation takes this too.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/binding], verbs: [update, patch]}
  - {apiGroups: [scheduling.k8s.io, scheduling.volcano.sh, scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [elasticquotas], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [elasticquotas/status, podgroups/status], verbs: [patch]}
  - {apiGroups: [""], resources: [bindings, pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ include "podpath.scheduler.lease" . | quote }}]
    verbs: [patch]
  {{- if .Values.scheduler.installCRD }}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [elasticquotas.scheduling.x-k8s.io, podgroups.scheduling.x-k8s.io]
    verbs: [get, patch, create]
  {{- end }}
local:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "podpath.scheduler.lease" . | quote }}]
    verbs: [get, patch]
limits:
  {{- include "podpath.limit.lease" (include "podpath.scheduler.lease" .) | nindent 2 }}
  - &registration
    apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    operations: [UPDATE]
    only: >-
      object.?webhooks.orValue([]).all(webhook, has(webhook.clientConfig.service)
      && webhook.clientConfig.service.namespace == '{{ .Release.Namespace }}'
      && webhook.clientConfig.service.name.matches('^rust-scheduler-[0-9]+$'))
    message: it may register only its own Services
  - <<: *registration
    only: >-
      object.?webhooks.orValue([]).all(webhook, webhook.failurePolicy == 'Ignore' && webhook.timeoutSeconds <= 2
      && webhook.?rules.orValue([]).all(rule, rule.resources.all(name, name in ['bindings', 'pods/binding', 'resourceclaims/status'])))
    message: it may register only for Bindings and the status of ResourceClaims, and must fail open within 2 s
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    operations: [CREATE, DELETE]
    only: "'resource.kubernetes.io/extended-resource-claim' in (request.operation == 'CREATE' ? object : oldObject).metadata.?annotations.orValue({})"
    message: it may create and delete only the claims that serve extended resources
  {{- if .Values.scheduler.installCRD }}
  # Two replicas may apply it at once.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    operations: [UPDATE]
    only: object.spec == oldObject.spec
    message: it may create its CRDs, and not change them
  {{- end }}
{{- end }}

{{- if include "podpath.runs" (list . "scheduler") }}
{{- $scheduler := .Values.scheduler }}
{{- $header := dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration" }}
{{- $config := merge (deepCopy $scheduler.config) $header | toYaml }}
{{- $leases := include "podpath.leaseNamespace" . }}
{{- include "podpath.account" (dict "root" . "name" "rust-scheduler" "namespace" $leases "rights" (include "podpath.scheduler.rights" .)) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "podpath.metadata" (list . "rust-scheduler") | nindent 2 }}
data:
  config.yaml: | {{- $config | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podpath-view
  labels: {{- include "podpath.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [scheduling.x-k8s.io], resources: [elasticquotas, podgroups], verbs: [get, list, watch]}
---
# A team does not set its own quota.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podpath-edit
  labels: {{- include "podpath.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [create, update, patch, delete, deletecollection]}
---
# The leader fills this in, once some pod names the scheduler.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "podpath.scheduler.lease" . | quote }}
  labels: {{- include "podpath.labels" . | nindent 4 }}
{{- range until (int $scheduler.replicas) }}
---
# One for each replica, since only the leader can answer.
apiVersion: v1
kind: Service
metadata: {{- include "podpath.metadata" (list $ (printf "rust-scheduler-%d" .)) | nindent 2 }}
spec:
  selector: {podpath.dev/stage: scheduler, statefulset.kubernetes.io/pod-name: rust-scheduler-{{ . }}}
  publishNotReadyAddresses: true
  ports:
    - {name: https, port: 443, targetPort: 8443}
{{- end }}
{{- include "podpath.disruptionBudget" (list . "scheduler" "rust-scheduler") }}
---
# Not a Deployment, since the controllers of those may be ours.
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "podpath.metadata" (list . "rust-scheduler") | nindent 2 }}
spec:
  replicas: {{ $scheduler.replicas }}
  serviceName: rust-scheduler
  podManagementPolicy: Parallel
  selector:
    matchLabels: {podpath.dev/stage: scheduler}
  template:
    metadata: {{- include "podpath.podMetadata" (dict "root" . "stage" "scheduler" "spans" "all" "config" $config) | nindent 6 }}
    spec:
      {{- include "podpath.placement" (list . "scheduler" "rust-scheduler" "podpath") | nindent 6 }}
      {{- include "podpath.spread" (list . "scheduler") | nindent 6 }}
      {{- if $scheduler.installCRD }}
      initContainers:
        - name: crd
          command:
            - podpath-installer
            - create-crd
            {{- range list "podgroup" "elasticquota" }}
            - {{ $.Files.Get (printf "files/%s-crd.json" .) | fromJson | toJson | quote }}
            {{- end }}
          {{- include "podpath.image" . | nindent 10 }}
          {{- include "podpath.unprivileged" . | nindent 10 }}
          env: {{ include "podpath.envWithoutTokens" . }}
          resources: {{ toJson $scheduler.resources }}
      {{- end }}
      containers:
        - name: scheduler
          command: [rust-scheduler]
          args:
            - --config=/etc/podpath/scheduler/config.yaml
            - --leader-elect-resource-namespace={{ $leases }}
            - "--arbiter-listen={{ .Values.bindAddress }}:8443"
            - --arbiter-service={{ .Release.Namespace }}/$(POD_NAME)
            - --spans={{ .Values.spans.enabled }}
            {{- include "podpath.daemonArgs" (list . "scheduler") | nindent 12 }}
          {{- include "podpath.daemon" (list . "scheduler") | nindent 10 }}
          {{- include "podpath.unprivileged" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/podpath/scheduler, readOnly: true}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: rust-scheduler}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
