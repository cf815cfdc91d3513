{{- define "podpath.move.rights" -}}
cluster:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [nodes, persistentvolumeclaims], verbs: [get]}
  - {apiGroups: [""], resources: [services], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [get, list]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [podpath-move]
    verbs: [patch]
limits:
  {{- include "podpath.limit.moves" . | nindent 2 }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    operations: [UPDATE]
    only: >-
      object.?webhooks.orValue([]).all(hook, hook.failurePolicy == 'Ignore' && hook.timeoutSeconds <= 5
      && hook.?rules.orValue([]).all(rule, rule.resources == ['pods/eviction']) && has(hook.clientConfig.service)
      && hook.clientConfig.service.namespace == '{{ .Release.Namespace }}'
      && hook.clientConfig.service.name.matches('^podpath-{{ include "podpath.beside.stage" . }}-[0-9]+$'))
    message: it may register only its own Services, only for evictions, and must fail open within 5 s
{{- end }}

{{/* A limit to the changes that begin and undo a pod's move. */}}
{{- define "podpath.limit.moves" -}}
- apiGroups: [""]
  resources: [pods]
  operations: [UPDATE]
  only: >-
    object.spec == oldObject.spec && object.metadata.?finalizers == oldObject.metadata.?finalizers
    && [object, oldObject].all(pod, pod.metadata.?annotations.orValue({}).all(key,
    key in ['podpath.dev/moving', 'podpath.dev/move-now'] || object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key]))
    && [object, oldObject].all(pod, pod.metadata.?labels.orValue({}).all(key,
    key == 'pod-template-hash' || object.metadata.?labels[?key] == oldObject.metadata.?labels[?key]))
    && ([object, oldObject].exists(pod, 'podpath.dev/moving' in pod.metadata.?annotations.orValue({}))
    || object.metadata.?labels == oldObject.metadata.?labels && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences)
  message: it may change a pod only to begin or undo its move
{{- end }}

{{- define "podpath.move.container" -}}
args:
  - "--move-listen={{ .Values.bindAddress }}:8443"
  - --move-service={{ .Release.Namespace }}/$(POD_NAME)
{{- end }}

{{- if include "podpath.runs" (list . "move") }}
{{- $stage := include "podpath.beside.stage" . }}
# The leader fills this in.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: podpath-move
  labels: {{- include "podpath.labels" . | nindent 4 }}
{{- range until (int (.Values.move.replicas | default 1)) }}
{{- $pod := printf "podpath-%s-%d" $stage . }}
---
# One for each replica, since only the leader can answer.
apiVersion: v1
kind: Service
metadata: {{- include "podpath.metadata" (list $ $pod) | nindent 2 }}
spec:
  selector: {podpath.dev/stage: {{ $stage }}, statefulset.kubernetes.io/pod-name: {{ $pod }}}
  publishNotReadyAddresses: true
  ports:
    - {name: https, port: 443, targetPort: 8443}
{{- end }}
{{- end }}
