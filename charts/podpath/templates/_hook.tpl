{{/*
A Job that runs podpath-installer at Helm's events, with an account that lasts only as long. Takes a dict of root, name,
events, args, rights, and onNodes, which lets it run where no node is ready.
*/}}
{{- define "podpath.hook" -}}
{{- $annotations := dict "helm.sh/hook" .events "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $first := merge (dict "helm.sh/hook-weight" "-1") $annotations }}
{{- include "podpath.account" (dict "root" .root "name" .name "rights" .rights "annotations" $first) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "podpath.metadata" (list .root .name) | nindent 2 }}
  annotations: {{- toYaml $annotations | nindent 4 }}
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {{- include "podpath.labels" .root | nindent 8 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ .name }}
      imagePullSecrets: {{ toJson .root.Values.imagePullSecrets }}
      nodeSelector: {kubernetes.io/os: linux}
      {{- if .onNodes }}
      hostNetwork: true
      tolerations:
        - {key: node.kubernetes.io/not-ready, operator: Exists}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      {{- else }}
      tolerations: {{ toJson .root.Values.webhook.tolerations }}
      {{- end }}
      containers:
        - name: installer
          {{- include "podpath.image" .root | nindent 10 }}
          {{- include "podpath.unprivileged" .root | nindent 10 }}
          command: [podpath-installer, "--namespace={{ .root.Release.Namespace }}"]
          args: {{- toYaml .args | nindent 12 }}
          env: {{ toJson .root.Values.env }}
          resources:
            requests: {cpu: 5m, memory: 16Mi}
{{- end }}
