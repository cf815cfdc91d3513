# Pods have the labels that the ConfigMap below lists.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: required-labels}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: missing
      expression: params.data.labels.split(',').filter(key, !object.metadata.?labels[key].hasValue())
  validations:
    - expression: size(variables.missing) == 0
      messageExpression: |-
        'missing labels: %s'.format([variables.missing.join(', ')])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: required-labels}
spec:
  policyName: required-labels
  validationActions: [Deny]
  paramRef: {name: required-labels, namespace: default, parameterNotFoundAction: Deny}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: required-labels, namespace: default}
data: {labels: "app.kubernetes.io/name,team"}
