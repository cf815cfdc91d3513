# All containers together request at most four cores.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: cpu-budget}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: cores
      expression: |-
        object.spec.containers.map(c, quantity(c.?resources.requests.cpu.orValue('0')).asApproximateFloat()).sum()
  validations:
    - expression: variables.cores <= 4.0
      messageExpression: |-
        'the pod requests %.1f cores, and may have 4'.format([variables.cores])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: cpu-budget}
spec:
  policyName: cpu-budget
  validationActions: [Deny]
