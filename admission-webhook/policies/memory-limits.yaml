# Each container has a memory limit, within a ceiling.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: memory-limits}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([])
  validations:
    - expression: variables.containers.all(c, c.?resources.limits.memory.hasValue())
      message: each container needs a memory limit
    - expression: |-
        variables.containers.all(c,
          !quantity(c.?resources.limits.memory.orValue('0')).isGreaterThan(quantity(params.data.most)))
      messageExpression: |-
        'a memory limit may be at most ' + params.data.most
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: memory-limits}
spec:
  policyName: memory-limits
  validationActions: [Deny]
  paramRef: {name: memory-limits, namespace: default, parameterNotFoundAction: Deny}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: memory-limits, namespace: default}
data: {most: 4Gi}
