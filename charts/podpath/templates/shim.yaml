{{- define "podpath.shim.rights" -}}
cluster:
  # To label its node as having the shim, and to see its pods ready again.
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
local:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [podpath-shim-turn], verbs: [get, list, watch, delete]}
limits:
  {{- include "podpath.limit.lease" "podpath-shim-turn" | nindent 2 }}
  {{- include "podpath.limit.nodeLabels" (list "podpath.dev/shim") | nindent 2 }}
  - apiGroups: [""]
    resources: [nodes]
    operations: [UPDATE]
    only: object.metadata.name in request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
    message: it may label only the node that its pod runs on
{{- end }}

{{- if .Values.shim.enabled }}
{{- $shim := .Values.shim }}
{{- include "podpath.account" (dict "root" . "name" "podpath-cri-shim" "rights" (include "podpath.shim.rights" .)) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "podpath.metadata" (list . "podpath-cri-shim") | nindent 2 }}
data:
  cri-shim.yaml: | {{- toYaml $shim.config | nindent 4 }}
---
# The shim itself is a service of the host, since kubelet needs it to start any pod. This only puts it there.
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "podpath.metadata" (list . "podpath-cri-shim") | nindent 2 }}
spec:
  selector:
    matchLabels: {podpath.dev/stage: shim}
  template:
    metadata: {{- include "podpath.podMetadata" (dict "root" . "stage" "shim" "config" (toYaml $shim.config)) | nindent 6 }}
    spec:
      {{- include "podpath.placement" (list . "shim" "podpath-cri-shim" "system-node-critical") | nindent 6 }}
      hostNetwork: true
      hostPID: true
      # Only the init container gets a token.
      automountServiceAccountToken: false
      # An install that has begun gets the time to finish, or to go back.
      terminationGracePeriodSeconds: 180
      initContainers:
        - name: install
          {{- include "podpath.image" . | nindent 10 }}
          {{- include "podpath.privileged" . | nindent 10 }}
          command:
            - podpath-installer
            - --namespace={{ .Release.Namespace }}
            - in-turn
            - --lease=podpath-shim-turn
            - --node=$(NODE_NAME)
            - --
          args:
            - podpath-cri-shim
            - install
            - --enter-host
            - --runtime={{ $shim.runtimeSocket }}
            - --config=/etc/podpath/cri-shim.yaml
            - "--admin-address={{ include "podpath.adminAddress" (list . "shim") }}"
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
            {{- range include "podpath.envWithoutTokens" . | fromJsonArray }}
            - {{ toJson . }}
            {{- end }}
          resources: {{ toJson $shim.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/podpath, readOnly: true}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      containers:
        # Its port and its readiness are those of the shim on the host.
        - name: stand-in
          {{- include "podpath.image" . | nindent 10 }}
          {{- include "podpath.unprivileged" . | nindent 10 }}
          command: [podpath-installer, idle]
          resources: {{ toJson $shim.resources }}
          ports:
            - {name: admin, containerPort: {{ $shim.adminPort }}}
          readinessProbe:
            {{- include "podpath.probe" (list . "shim" "/readyz") | nindent 12 }}
            periodSeconds: 2
      volumes:
        - name: config
          configMap: {name: podpath-cri-shim}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
              - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
{{- end }}
