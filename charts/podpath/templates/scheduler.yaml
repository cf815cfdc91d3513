{{- define "podpath.scheduler.lease" -}}
{{ dig "leaderElection" "resourceName" "rust-scheduler" .Values.scheduler.config }}
{{- end }}

{{- define "podpath.scheduler.rights" -}}
cluster:
  - {apiGroups: [""], resources: [namespaces, nodes, replicationcontrollers, services], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list, watch, patch]}
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, devicetaintrules, resourceslices], verbs: [list, watch]}
  # It creates and deletes only the claims that serve extended resources.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, list, watch, patch, update, create, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status], verbs: [patch, update]}
  # From Kubernetes 1.36, writing an allocation or a reservation takes this too.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/binding], verbs: [update, patch]}
  - {apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups/status], verbs: [patch]}
  - {apiGroups: [""], resources: [bindings, pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  # Run by hand, it makes and deletes the configuration itself.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ include "podpath.scheduler.lease" . | quote }}]
    verbs: [patch, create, delete]
  {{- if .Values.scheduler.installCRD }}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [podgroups.scheduling.x-k8s.io]
    verbs: [get, patch, create]
  {{- end }}
local:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "podpath.scheduler.lease" . | quote }}]
    verbs: [get, patch]
{{- end }}

{{- if and .Values.scheduler.enabled (not (include "podpath.isShadow" .)) }}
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
# The leader fills this in, once some pod names the scheduler.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "podpath.scheduler.lease" . | quote }}
  labels: {{- include "podpath.labels" . | nindent 4 }}
---
# RBAC cannot keep the scheduler from asking to see other objects, or from holding requests up.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podpath-scheduler-registration
  labels: {{- include "podpath.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [admissionregistration.k8s.io], apiVersions: ["*"], resources: [validatingwebhookconfigurations], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: by-the-scheduler
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:rust-scheduler"
  validations:
    - message: the scheduler may ask only about Bindings and the status of ResourceClaims, and must fail open within 2 s
      expression: >-
        object.?webhooks.orValue([]).all(hook, hook.failurePolicy == 'Ignore' && hook.timeoutSeconds <= 2 &&
        hook.?rules.orValue([]).all(rule, rule.resources.all(name, name in ['bindings', 'pods/binding', 'resourceclaims/status'])))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podpath-scheduler-registration
  labels: {{- include "podpath.labels" . | nindent 4 }}
spec: {policyName: podpath-scheduler-registration, validationActions: [Deny]}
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
          command: [podpath-installer, create-crd, {{ .Files.Get "files/podgroup-crd.json" | fromJson | toJson | quote }}]
          {{- include "podpath.image" . | nindent 10 }}
          {{- include "podpath.unprivileged" . | nindent 10 }}
          env: {{ toJson .Values.env }}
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
