# Images come from the registries that the ConfigMap below lists.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: allowed-registries}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([])
    - name: registries
      expression: params.data.registries.split(',')
    - name: foreign
      expression: |-
        variables.containers.map(c, c.image).filter(i, !variables.registries.exists(r, i.startsWith(r)))
  validations:
    - expression: variables.foreign.size() == 0
      messageExpression: |-
        'images from other registries: ' + variables.foreign.join(', ')
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: allowed-registries}
spec:
  policyName: allowed-registries
  validationActions: [Deny]
  paramRef: {name: allowed-registries, namespace: default, parameterNotFoundAction: Deny}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: allowed-registries, namespace: default}
data: {registries: "registry.example/,mirror.example/"}
