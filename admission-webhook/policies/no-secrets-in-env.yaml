# Passwords and tokens are not written into the pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-secrets-in-env}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([])
  validations:
    - expression: |-
        variables.containers.all(c, c.?env.orValue([]).all(e,
          !has(e.value) || !e.name.matches('(?i)password|secret|token')))
      message: take passwords and tokens from a Secret
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-secrets-in-env}
spec:
  policyName: no-secrets-in-env
  validationActions: [Deny]
