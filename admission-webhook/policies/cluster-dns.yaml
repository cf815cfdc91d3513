# Pods resolve names through the cluster, even on the host network.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: cluster-dns}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  validations:
    - expression: object.spec.dnsPolicy.startsWith('ClusterFirst')
      message: the DNS policy must be ClusterFirst or ClusterFirstWithHostNet
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: cluster-dns}
spec:
  policyName: cluster-dns
  validationActions: [Deny]
