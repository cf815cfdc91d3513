{{- define "podpath.webhook.rights" -}}
cluster:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [podpath]
    verbs: [get, update]
  {{- if .Values.webhook.authorizer }}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- end }}
local:
  {{- with .Values.webhook.existingSecret }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ quote . }}], verbs: [get]}
  {{- else }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [podpath-webhook], verbs: [get, update]}
  {{- end }}
{{- end }}

{{- if and .Values.webhook.enabled (not (include "podpath.isShadow" .)) }}
{{- $webhook := .Values.webhook }}
{{- if and $webhook.policies $webhook.existingPolicies }}
{{- fail "give webhook.policies or webhook.existingPolicies, not both" }}
{{- end }}
{{- include "podpath.account" (dict "root" . "name" "podpath-webhook" "rights" (include "podpath.webhook.rights" .)) }}
{{- range list "Mutating" "Validating" }}
---
# The webhook fills this in.
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}WebhookConfiguration
metadata:
  name: podpath
  labels: {{- include "podpath.labels" $ | nindent 4 }}
{{- end }}
{{- if not $webhook.existingSecret }}
---
# And this.
apiVersion: v1
kind: Secret
metadata: {{- include "podpath.metadata" (list . "podpath-webhook") | nindent 2 }}
{{- end }}
{{- if not $webhook.existingPolicies }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "podpath.metadata" (list . "podpath-policies") | nindent 2 }}
data: {{- toYaml $webhook.policies | nindent 2 }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "podpath.metadata" (list . "podpath-webhook") | nindent 2 }}
spec:
  selector: {podpath.dev/stage: webhook}
  ports:
    - {name: https, port: 443, targetPort: https}
{{- include "podpath.disruptionBudget" (list . "webhook" "podpath-webhook") }}
---
# Not a Deployment, since the controllers of those may be ours.
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "podpath.metadata" (list . "podpath-webhook") | nindent 2 }}
spec:
  replicas: {{ $webhook.replicas }}
  serviceName: podpath-webhook
  podManagementPolicy: Parallel
  # Time for the apiserver to learn of a new replica before the next one goes.
  minReadySeconds: 3
  selector:
    matchLabels: {podpath.dev/stage: webhook}
  template:
    metadata: {{- include "podpath.podMetadata" (dict "root" . "stage" "webhook" "spans" "all") | nindent 6 }}
    spec:
      {{- include "podpath.placement" (list . "webhook" "podpath-webhook" "podpath") | nindent 6 }}
      {{- include "podpath.spread" (list . "webhook") | nindent 6 }}
      containers:
        - name: webhook
          command: [podpath-webhook]
          args:
            - "--listen={{ .Values.bindAddress }}:8443"
            - --namespace={{ .Release.Namespace }}
            - --service=podpath-webhook
            - --register=podpath
            - --tls-secret={{ $webhook.existingSecret | default "podpath-webhook" }}
            - --policies=/etc/podpath/policies
            - --shutdown-delay=5s
            - --spans={{ .Values.spans.enabled }}
            {{- with $webhook.excludeNamespaces }}
            - --exclude-namespaces={{ join "," . }}
            {{- end }}
            {{- include "podpath.daemonArgs" (list . "webhook") | nindent 12 }}
          {{- include "podpath.daemon" (list . "webhook" (dict "name" "https" "containerPort" 8443)) | nindent 10 }}
          {{- include "podpath.unprivileged" . | nindent 10 }}
          volumeMounts:
            - {name: policies, mountPath: /etc/podpath/policies, readOnly: true}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: policies
          configMap: {name: {{ $webhook.existingPolicies | default "podpath-policies" | quote }}}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
