# The autoscaler may evict pods whose only local storage is an emptyDir.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: safe-to-evict}
spec:
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: has-scratch
      expression: object.spec.?volumes.orValue([]).exists(v, has(v.emptyDir))
  variables:
    - name: key
      expression: |-
        'cluster-autoscaler.kubernetes.io/safe-to-evict'
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          (has(object.metadata.annotations) ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}]) + [
            JSONPatch{
              op: 'add',
              path: '/metadata/annotations/' + jsonpatch.escapeKey(variables.key),
              value: object.metadata.?annotations[variables.key].orValue('true')
            }
          ]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: safe-to-evict}
spec:
  policyName: safe-to-evict
