{{- define "podpath.webhook.rights" -}}
{{- $webhook := .Values.webhook }}
{{- $needs := include "podpath.policyNeeds" . | fromJson -}}
cluster:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  # To warn of the pods that a namespace's new label would refuse.
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [podpath]
    verbs: [get, update]
  {{- if or $webhook.authorizer $webhook.existingPolicies $needs.authorizer }}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- end }}
  {{- range concat $needs.params ($webhook.paramRules | default list) }}
  - {{ toJson . }}
  {{- end }}
local:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [podpath-last-good-policies], verbs: [get, update]}
  {{- with .Values.webhook.existingSecret }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ quote . }}], verbs: [get]}
  {{- else }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [podpath-webhook], verbs: [get, update]}
  {{- end }}
limits:
  - &registration
    apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    operations: [UPDATE]
    only: >-
      object.?webhooks.orValue([]).all(webhook, has(webhook.clientConfig.service)
      && webhook.clientConfig.service.namespace == '{{ .Release.Namespace }}' && webhook.clientConfig.service.name == 'podpath-webhook')
    message: it may register only its own Service
  {{- if not (or $webhook.existingPolicies (has "*" $needs.resources)) }}
  {{- $builtIn := list "namespaces" "pods" "podtemplates" "replicationcontrollers" "daemonsets" "deployments" "replicasets" "statefulsets" "cronjobs" "jobs" }}
  - <<: *registration
    only: >-
      object.?webhooks.orValue([]).all(webhook, webhook.?rules.orValue([]).all(rule,
      rule.resources.all(resource, resource.split('/')[0] in {{ concat $builtIn $needs.resources | uniq | toJson }})))
    message: it may register only for pods, workloads, namespaces and what webhook.policies matches
  {{- end }}
{{- end }}

{{- if include "podpath.runs" (list . "webhook") }}
{{- $webhook := .Values.webhook }}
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
---
# And this, for a replica that starts while the policies do not load.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "podpath.metadata" (list . "podpath-last-good-policies") | nindent 2 }}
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
            - --last-good={{ .Release.Namespace }}/podpath-last-good-policies
            {{- if not (include "podpath.canRoute" .) }}
            - --routing=false
            {{- end }}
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
