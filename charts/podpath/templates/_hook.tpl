{{/*
A Job that runs podpath-installer at Helm's events, with an account that lasts only as long. Takes a dict of root, name,
events, args and rights, and optionally policies, the name of a ConfigMap to mount.
*/}}
{{- define "podpath.hook" -}}
{{- $name := print "podpath-" .name }}
{{- $annotations := dict "helm.sh/hook" .events "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $first := merge (dict "helm.sh/hook-weight" "-1") $annotations }}
{{- include "podpath.account" (dict "root" .root "name" $name "rights" .rights "annotations" $first) }}
{{- $pod := include "podpath.hook.pod" . }}
---
apiVersion: batch/v1
kind: Job
metadata:
  # A Job's pod cannot be changed, so `kubectl apply` needs another name for another pod.
  {{- include "podpath.metadata" (list .root (print $name "-" (sha256sum $pod | trunc 8))) | nindent 2 }}
  annotations: {{- merge (dict "helm.sh/hook-output-log-policy" "hook-failed") $annotations | toYaml | nindent 4 }}
spec:
  # The installer's own failure is final. Any other is tried again: installing the shim restarts kubelet, which
  # cuts off a container that is just starting.
  backoffLimit: 2
  podFailurePolicy:
    rules:
      - {action: FailJob, onExitCodes: {operator: In, values: [1, 2]}}
  activeDeadlineSeconds: 86400
  ttlSecondsAfterFinished: 3600
  template: {{- $pod | nindent 4 }}
{{- end }}

{{- define "podpath.hook.pod" -}}
{{- $values := .root.Values -}}
metadata:
  labels:
    {{- include "podpath.labels" .root | nindent 4 }}
    podpath.dev/hook: {{ .name }}
spec:
  restartPolicy: Never
  serviceAccountName: podpath-{{ .name }}
  imagePullSecrets: {{ toJson $values.imagePullSecrets }}
  nodeSelector: {kubernetes.io/os: linux}
  {{- if or $values.shim.enabled $values.cni.enabled }}
  # It must run where no node is ready yet.
  hostNetwork: true
  tolerations:
    - {key: node.kubernetes.io/not-ready, operator: Exists}
    - {key: node.kubernetes.io/network-unavailable, operator: Exists}
    - {key: node-role.kubernetes.io/control-plane, operator: Exists}
  {{- else }}
  tolerations: {{ concat $values.webhook.tolerations $values.scheduler.tolerations | uniq | toJson }}
  {{- end }}
  containers:
    - name: installer
      {{- include "podpath.image" .root | nindent 6 }}
      {{- include "podpath.unprivileged" .root | nindent 6 }}
      command: [podpath-installer, "--release={{ .root.Release.Name }}", "--namespace={{ .root.Release.Namespace }}"]
      args: {{- toYaml .args | nindent 8 }}
      env:
        - name: PODPATH_NOT_A_HOOK
          valueFrom:
            configMapKeyRef: {name: podpath-not-a-hook, key: applied, optional: true}
        {{- range include "podpath.envWithoutTokens" .root | fromJsonArray }}
        - {{ toJson . }}
        {{- end }}
      resources:
        requests: {cpu: 5m, memory: 16Mi}
  {{- with .policies }}
      volumeMounts:
        - {name: policies, mountPath: /etc/podpath/policies, readOnly: true}
  volumes:
    - name: policies
      configMap: {name: {{ quote . }}, optional: true}
  {{- end }}
{{- end }}

{{/* What the pods that a hook runs on a node have in common. */}}
{{- define "podpath.hook.nodePod" -}}
restartPolicy: Never
hostNetwork: true
automountServiceAccountToken: false
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
tolerations: [{operator: Exists}]
{{- end }}

{{/* The pod that takes the shim off one node. */}}
{{- define "podpath.hook.shimRemover" -}}
metadata:
  generateName: podpath-cri-shim-uninstall-
  labels: {{- include "podpath.labels" . | nindent 4 }}
spec:
  {{- include "podpath.hook.nodePod" . | nindent 2 }}
  hostPID: true
  priorityClassName: {{ .Values.shim.priorityClassName | default "system-node-critical" | quote }}
  containers:
    - name: uninstall
      {{- include "podpath.image" . | nindent 6 }}
      {{- include "podpath.privileged" . | nindent 6 }}
      command: [podpath-cri-shim, uninstall, --enter-host]
{{- end }}

{{/* The pod that hands one node back to another network. */}}
{{- define "podpath.hook.networkRemover" -}}
metadata:
  generateName: podpath-leave-network-
  labels: {{- include "podpath.labels" . | nindent 4 }}
spec:
  {{- include "podpath.hook.nodePod" . | nindent 2 }}
  priorityClassName: {{ .Values.cni.priorityClassName | default "system-node-critical" | quote }}
  containers:
    - name: leave
      {{- include "podpath.image" . | nindent 6 }}
      securityContext: {runAsUser: 0, allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
      command: [podpath-installer, leave-network, /etc/cni/net.d]
      volumeMounts:
        - {name: configs, mountPath: /etc/cni/net.d}
  volumes:
    - {name: configs, hostPath: {path: {{ .Values.cni.confDir }}, type: DirectoryOrCreate}}
{{- end }}
