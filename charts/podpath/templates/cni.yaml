{{- define "podpath.cni.rights" -}}
cluster:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  {{- /* Before a take-over, it looks for policies that only another network enforces. */}}
  - apiGroups: [policy.networking.k8s.io]
    resources: [adminnetworkpolicies, baselineadminnetworkpolicies, clusternetworkpolicies]
    verbs: [list]
  - {apiGroups: [crd.projectcalico.org, projectcalico.org], resources: [networkpolicies, globalnetworkpolicies], verbs: [list]}
  - {apiGroups: [cilium.io], resources: [ciliumnetworkpolicies, ciliumclusterwidenetworkpolicies], verbs: [list]}
  - {apiGroups: [crd.antrea.io], resources: [networkpolicies, clusternetworkpolicies], verbs: [list]}
  {{- if dig "networkPolicy" true .Values.cni }}
  - {apiGroups: [""], resources: [namespaces, pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}
  {{- end }}
{{- end }}

{{- if .Values.cni.enabled }}
{{- include "podpath.account" (dict "root" . "name" "podpath-node" "rights" (include "podpath.cni.rights" .)) }}
{{- if dig "networkPolicy" true .Values.cni }}
---
# RBAC cannot say this: an agent may set one condition, on the pods of its own node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podpath-node
  labels: {{- include "podpath.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status]}
  matchConditions:
    - name: agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:podpath-node'
  variables:
    - {name: before, expression: dyn(oldObject)}
    - {name: after, expression: dyn(object)}
  validations:
    - message: podpath-node may write only to the pods of its own node
      reason: Forbidden
      expression: >-
        has(object.spec.nodeName) && has(request.userInfo.extra) &&
        request.userInfo.extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [object.spec.nodeName]
    - message: podpath-node may write only the condition podpath.dev/Addressed
      reason: Forbidden
      expression: >-
        [variables.before, variables.after].all(pod,
          pod.metadata.all(key, key == 'managedFields' || variables.before.metadata[?key] == variables.after.metadata[?key]) &&
          pod.status.all(key, key == 'conditions' || variables.before.status[?key] == variables.after.status[?key])) &&
        variables.before.status.?conditions.orValue([]).filter(it, it.type != 'podpath.dev/Addressed') ==
        variables.after.status.?conditions.orValue([]).filter(it, it.type != 'podpath.dev/Addressed')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podpath-node
  labels: {{- include "podpath.labels" . | nindent 4 }}
spec: {policyName: podpath-node, validationActions: [Deny]}
{{- end }}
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
          # Root owns the node's folders. It sets routes and rules, the rules with the node's own nft, and sends ARP.
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [NET_ADMIN, NET_RAW, SYS_CHROOT]}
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
