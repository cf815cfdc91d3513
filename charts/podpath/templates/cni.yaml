{{- define "podpath.cni.rights" -}}
cluster:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  {{- if dig "networkPolicy" true .Values.cni }}
  - {apiGroups: [""], resources: [namespaces, pods], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}
  {{- end }}
{{- end }}

{{- if .Values.cni.enabled }}
{{- include "podpath.account" (dict "root" . "name" "podpath-node" "rights" (include "podpath.cni.rights" .)) }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "podpath.metadata" (list . "podpath-node") | nindent 2 }}
spec:
  selector:
    matchLabels: {podpath.dev/stage: cni}
  template:
    metadata: {{- include "podpath.podMetadata" (dict "root" . "stage" "cni") | nindent 6 }}
    spec:
      {{- include "podpath.placement" (list . "cni" "podpath-node" "system-node-critical") | nindent 6 }}
      hostNetwork: true
      containers:
        - name: agent
          command: [podpath-node]
          args:
            - --host-root=/host
            {{- /* With --reuse-values, an earlier release's values lack these two. */}}
            - --network-policy={{ dig "networkPolicy" true .Values.cni }}
            - --overlay={{ dig "overlay" "auto" .Values.cni }}
            {{- if .Values.cni.takeOver }}
            - --take-over
            {{- end }}
            {{- include "podpath.daemonArgs" (list . "cni") | nindent 12 }}
          {{- include "podpath.daemon" (list . "cni") | nindent 10 }}
          # Root owns the node's folders. It sets routes and rules, the rules with the node's own nft.
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [NET_ADMIN, SYS_CHROOT]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            - {name: binaries, mountPath: /opt/cni/bin}
            - {name: configs, mountPath: /etc/cni/net.d}
            - {name: socket, mountPath: /var/lib/podpath/network}
      volumes:
        - {name: host, hostPath: {path: /}}
        - {name: binaries, hostPath: {path: {{ .Values.cni.binDir }}, type: DirectoryOrCreate}}
        - {name: configs, hostPath: {path: {{ .Values.cni.confDir }}, type: DirectoryOrCreate}}
        - {name: socket, hostPath: {path: /var/lib/podpath/network, type: DirectoryOrCreate}}
{{- end }}
