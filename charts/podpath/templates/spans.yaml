{{- if and .Values.spans.enabled (include "podpath.hasStages" .) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "podpath.metadata" (list . "podpath-span-reader") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
{{- with .Values.spans.readers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "podpath.metadata" (list $ "podpath-span-reader") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: podpath-span-reader}
subjects: {{ toJson . }}
{{- end }}
{{- if or .Values.shim.enabled .Values.cni.enabled }}
{{- include "podpath.account" (dict "root" . "name" "podpath-spans") }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "podpath.metadata" (list . "podpath-spans") | nindent 2 }}
spec:
  selector:
    matchLabels: {podpath.dev/stage: spans}
  template:
    metadata: {{- include "podpath.podMetadata" (dict "root" . "stage" "spans" "spans" "node") | nindent 6 }}
    spec:
      {{- include "podpath.placement" (list . "spans" "podpath-spans" "podpath") | nindent 6 }}
      containers:
        - name: relay
          command: [podpath-spans]
          args: {{- include "podpath.daemonArgs" (list . "spans") | nindent 12 }}
          {{- include "podpath.daemon" (list . "spans") | nindent 10 }}
          {{- include "podpath.unprivileged" . | nindent 10 }}
          volumeMounts:
            - {name: spans, mountPath: /run/podpath/spans, readOnly: true}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: spans, hostPath: {path: /run/podpath/spans, type: DirectoryOrCreate}}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
{{- end }}
