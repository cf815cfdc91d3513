# The catalogue's faults that leave pods Ready, or lie beyond pods. Each entry is made twice: in the namespace `broken`
# as it stands, and in `twin` with its `twin` laid over it. The fields are those of `Case` in case.rs.

# What the cases meet.
- name: web
  service: {}
  pod: {nodeName: node1}
  container: {command: [httpd, -f], ports: [{containerPort: 80}]}
- {name: resting, spec: {replicas: 0}}
- {name: agents, kind: DaemonSet, pod: {nodeSelector: {os: other}}}
- {name: rotated, kind: Secret, body: {apiVersion: v1, stringData: {word: a}}}
- {name: withdrawn, kind: Secret, body: {apiVersion: v1, stringData: {word: a}}}

# Services.
- name: misdirected
  kind: Service
  cause: undeclared-port
  says: [port 81, only 80/TCP, Connection refused]
  spec: {selector: {app: web}, ports: [{port: 80, targetPort: 81}]}
  twin: {spec: {ports: [{port: 80}]}}
- name: caller
  kind: Pod
  container: {command: [sh, -c, 'while :; do nc -w 1 $MISDIRECTED_SERVICE_HOST 80 </dev/null; sleep 3; done']}
- name: datagrams
  kind: Service
  cause: wrong-protocol
  suspected: true
  spec: {selector: {app: web}, ports: [{port: 80, protocol: UDP}]}
  twin: {spec: {ports: [{port: 80}]}}
- {name: front, kind: Pod, labels: {tier: front}, pod: {nodeName: node1}, container: {ports: [{containerPort: 80}]}}
- name: stray
  kind: Pod
  labels: {tier: front}
  pod: {nodeName: node2}
  container: {env: [{name: A_URL, value: "http://local"}, {name: B_URL, value: "http://asleep"}]}
  twin: {container: {ports: [{containerPort: 80}], env: [{name: A_URL, value: "http://local"}]}}
- {name: wide, kind: Service, cause: selector-too-wide, suspected: true, says: [pod/stray], spec: {selector: {app: null, tier: front}}, twin: {}}
- name: local
  kind: Service
  cause: traffic-policy
  says: [stray calls it from node2]
  spec: {selector: {app: web}, internalTrafficPolicy: Local}
  twin: {spec: {internalTrafficPolicy: Cluster}}
- name: asleep
  kind: Service
  cause: scaled-to-zero
  says: [deployment/resting, B_URL]
  spec: {selector: {app: resting}}
  twin: {body: {metadata: {annotations: {podpath.dev/expected: scaled-to-zero}}}}
- name: balanced
  kind: Service
  cause: no-address
  spec: {selector: {app: web}, type: LoadBalancer}
  twin: {then: ['patch svc/balanced --subresource=status -p {"status":{"loadBalancer":{"ingress":[{"ip":"192.0.2.1"}]}}}']}

# What a pod is told of.
- name: misspelt
  kind: Pod
  cause: missing-service
  says: [nearest name is web, bad address]
  container: {env: [{name: WEB_HOST, value: wbe}], command: [sh, -c, "echo \"wget: bad address 'wbe'\"; sleep inf"]}
  twin: {container: {env: [{name: WEB_HOST, value: web}], command: [sleep, inf]}}
- name: other-port
  kind: Pod
  cause: missing-port
  says: [no port 8080, WEB_ADDR]
  container: {env: [{name: WEB_ADDR, value: "web:8080"}]}
  twin: {container: {env: [{name: WEB_ADDR, value: "web:80"}]}}
- name: stale
  kind: Pod
  cause: stale-settings
  suspected: true
  container: {envFrom: [{secretRef: {name: rotated}}]}
  then: ['patch secret rotated -p {"stringData":{"word":"b"}}']
  twin: {then: [label secret rotated a=b]}
- name: bereft
  kind: Pod
  cause: missing-secret
  says: [broken/withdrawn]
  container: {envFrom: [{secretRef: {name: withdrawn}}]}
  then: [delete secret withdrawn]
  twin: {then: []}
- name: twice
  kind: Pod
  cause: variable-set-twice
  suspected: true
  container: {env: [{name: MODE, value: a}, {name: MODE, value: b}]}
  twin: {container: {env: [{name: MODE, value: a}, {name: MODE, value: "$(MODE),b"}]}}
- name: unauthorized
  kind: Pod
  cause: missing-right
  says: [may not list pods, access review says so]
  container:
    env: [{name: NS, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]
    args: ['echo User \"system:serviceaccount:$NS:default\" cannot list resource \"pods\" in API group \"\" in the namespace \"$NS\"; sleep inf']
    command: [sh, -c]
  twin: {then: [create role pods --verb=list --resource=pods, create rolebinding pods --role=pods --serviceaccount=twin:default]}
- name: full
  kind: Pod
  cause: volume-full
  says: [emptyDir data of 1Mi]
  volume: {emptyDir: {medium: Memory, sizeLimit: 1Mi}}
  container: {command: [sh, -c, "dd if=/dev/zero of=/data/a bs=100k count=$BLOCKS; rm /data/a; sleep inf"], env: [{name: BLOCKS, value: "20"}]}
  twin: {container: {env: [{name: BLOCKS, value: "2"}]}}
- name: noisy
  kind: Pod
  cause: errors-in-log
  suspected: true
  container: {command: [sh, -c, "while :; do echo $LEVEL: checkout; sleep 2; done"], env: [{name: LEVEL, value: ERROR}]}
  twin: {container: {env: [{name: LEVEL, value: INFO}]}}

# The network.
- name: node-dns
  kind: Pod
  cause: dns-settings
  pod: {dnsPolicy: Default}
  container: {env: [{name: WEB_URL, value: "http://web"}]}
  twin: {pod: {dnsPolicy: ClusterFirst}}
- name: without-dns
  kind: Pod
  cause: policy-blocks
  says: [cluster's DNS]
  container: {env: [{name: WEB_URL, value: "http://web"}]}
  policy: {policyTypes: [Egress], egress: [{ports: [{port: 80}]}]}
  twin: {policy: {egress: [{ports: [{port: 80}, {port: 53, protocol: UDP}]}]}}
- {name: closed, kind: Pod, policy: {ingress: [{ports: [{port: 81}]}]}, twin: {policy: {ingress: [{ports: [{port: 80}]}]}}}
- {name: closed, kind: Service, cause: policy-blocks, says: [nobody reach port 80], twin: {}}

# Ingresses.
- {name: nginx, kind: IngressClass, body: {apiVersion: networking.k8s.io/v1, spec: {controller: example.com/nginx}}, twin: {name: spare}}
- name: classless
  kind: Ingress
  cause: missing-ingress-class
  says: [IngressClass ngnix]
  body: {apiVersion: networking.k8s.io/v1, spec: {ingressClassName: ngnix, defaultBackend: {service: {name: web, port: {number: 80}}}}}
  twin:
    body: {spec: {ingressClassName: nginx}}
    then: ['patch ing/classless --subresource=status -p {"status":{"loadBalancer":{"ingress":[{"ip":"192.0.2.1"}]}}}']
- name: secure
  kind: Ingress
  cause: bad-certificate
  says: [not for the host shop.test]
  body:
    apiVersion: networking.k8s.io/v1
    spec: {ingressClassName: nginx, defaultBackend: {service: {name: web, port: {number: 80}}}, tls: [{secretName: tls, hosts: [shop.test]}]}
  then: ['patch ing/secure --subresource=status -p {"status":{"loadBalancer":{"ingress":[{"ip":"192.0.2.1"}]}}}']
  twin: {body: {spec: {tls: [{secretName: tls, hosts: [www.shop.example]}]}}}

# Autoscalers. The cluster has no metrics, so only one whose target is at zero is well.
- name: aimless
  kind: HorizontalPodAutoscaler
  cause: missing-target
  body: {apiVersion: autoscaling/v2, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: wbe}}}
  twin: &at-zero {body: {spec: {scaleTargetRef: {kind: Deployment, name: resting}}}}
- name: relative
  kind: HorizontalPodAutoscaler
  cause: missing-request
  body: {apiVersion: autoscaling/v2, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}
  twin: *at-zero
- {name: metered, container: {resources: {requests: {cpu: 1m}}}}
- name: blind
  kind: HorizontalPodAutoscaler
  cause: no-metrics
  body: {apiVersion: autoscaling/v2, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: metered}}}
  twin: *at-zero
- name: powerless
  kind: HorizontalPodAutoscaler
  cause: cannot-scale
  body: {apiVersion: autoscaling/v2, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: DaemonSet, name: agents}}}
  twin: *at-zero

# Disruption budgets.
- name: strict
  kind: PodDisruptionBudget
  cause: budget-allows-none
  suspected: true
  body: {apiVersion: policy/v1, spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}}
  twin: {body: {spec: {minAvailable: 0}}}
- name: empty
  kind: PodDisruptionBudget
  cause: budget-selects-nothing
  suspected: true
  body: {apiVersion: policy/v1, spec: {maxUnavailable: 1, selector: {matchLabels: {app: wbe}}}}
  twin: {body: {spec: {selector: {matchLabels: {app: metered}}}}}

# Work that does not get done. A Job with no parallelism runs for ever, and costs no pod.
- name: hasty
  kind: CronJob
  cause: missed-schedule
  says: [startingDeadlineSeconds of 0]
  body: {spec: {schedule: "@every 5s", startingDeadlineSeconds: 0}}
  twin: &hourly {body: {spec: {schedule: "@every 1h"}}}
- name: blocked
  kind: CronJob
  cause: schedule-blocked
  suspected: true
  spec: {parallelism: 0}
  body: {spec: {schedule: "@every 5s", concurrencyPolicy: Forbid}}
  twin: *hourly
- name: replaced
  kind: CronJob
  cause: never-succeeds
  spec: {parallelism: 0}
  body: {spec: {schedule: "@every 5s", concurrencyPolicy: Replace}}
  twin: *hourly
- name: held-open
  kind: Job
  cause: sidecar-holds-job
  says: [container proxy]
  pod: {containers: [{name: main, image: busybox, command: ["true"]}, {name: proxy, image: busybox, command: [sleep, inf]}]}
  twin: {pod: {containers: [{name: main, image: busybox, command: ["true"]}], initContainers: [{name: proxy, image: busybox, command: [sleep, inf], restartPolicy: Always}]}}
- name: hooked
  kind: Pod
  cause: hook-hung
  container: {lifecycle: {postStart: {exec: {command: [sleep, inf]}}}}
  twin: {container: {lifecycle: {postStart: {exec: {command: ["true"]}}}}}
- name: tiny
  kind: Pod
  cause: memory-limit-too-low
  container: {resources: {limits: {memory: 128m}}}
  twin: {container: {resources: {limits: {memory: 128Mi}}}}

# Other kinds.
- {name: member, kind: Pod, labels: {scheduling.x-k8s.io/pod-group: gang}}
- name: gang
  kind: PodGroup
  cause: gang-incomplete
  body: {apiVersion: scheduling.x-k8s.io/v1alpha1, spec: {minMember: 2}}
  twin: {body: {spec: {minMember: 1}}}
- name: cold
  kind: Cache
  cause: condition-failing
  says: [no disk]
  body: {apiVersion: example.com/v1, status: {conditions: [{type: Ready, status: "False", reason: Cold, message: no disk}]}}
  twin: {body: {status: {conditions: [{type: Ready, status: "True"}]}}}
- name: kept
  kind: ConfigMap
  cause: finalizer
  body: {apiVersion: v1, metadata: {finalizers: [example.com/keep]}}
  then: [delete configmap kept --wait=false]
  twin: {then: []}
