# A pod cannot hold up a drain for more than ten minutes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: grace-period}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  validations:
    - expression: object.spec.terminationGracePeriodSeconds <= 600
      message: the grace period may be at most 600 seconds
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: grace-period}
spec:
  policyName: grace-period
  validationActions: [Deny]
