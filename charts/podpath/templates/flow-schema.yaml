{{- $accounts := list }}
{{- range $key, $account := dict "controllers" "podpath-controllers" "scheduler" "rust-scheduler" }}
{{- if include "podpath.runs" (list $ $key) }}{{ $accounts = append $accounts $account }}{{ end }}
{{- end }}
{{- with include "podpath.beside.stage" . }}{{ $accounts = append $accounts (print "podpath-" .) }}{{ end }}
{{- if and $accounts (dig "flowSchema" "enabled" true .Values.AsMap) }}
# Without this, a Lease's renewals wait in the same queue of the apiserver as its holder's other writes.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: podpath-leases
  labels: {{- include "podpath.labels" . | nindent 4 }}
spec:
  # Just after Kubernetes' own schemas for leader election.
  matchingPrecedence: 250
  priorityLevelConfiguration: {name: leader-election}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        {{- range $accounts }}
        - {kind: ServiceAccount, serviceAccount: {name: {{ . }}, namespace: {{ quote $.Release.Namespace }}}}
        {{- end }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, patch]
          namespaces: [{{ include "podpath.leaseNamespace" . | quote }}]
{{- end }}
