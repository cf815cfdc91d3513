# A pod that picks its zones picks from ours.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: known-zones}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  validations:
    - expression: sets.contains(['a', 'b', 'c'], [?object.spec.?nodeSelector['topology.kubernetes.io/zone']])
      message: the zones are a, b and c
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: known-zones}
spec:
  policyName: known-zones
  validationActions: [Deny]
