# Workloads, and what `why` must say of each. The fields are those of `Case` in case.rs.

# Nothing is wrong with these.
- {name: web, namespace: fine, state: healthy, spec: {replicas: 2}}
- {name: web, namespace: fine, kind: Service, state: healthy}
- {name: idle, namespace: fine, state: healthy, spec: {replicas: 0}}
- {name: idle, namespace: fine, kind: Service, state: healthy}
- {name: db, namespace: fine, kind: StatefulSet, state: healthy, spec: {replicas: 2}}
- {name: agent, namespace: fine, kind: DaemonSet, state: healthy}
- {name: elsewhere, namespace: fine, kind: DaemonSet, state: healthy, pod: {nodeSelector: {os: other}}}
- {name: done, namespace: fine, kind: Job, state: healthy, container: {command: ["true"]}}
- {name: suspended, namespace: fine, kind: Job, state: healthy, spec: {suspend: true}}
- {name: yearly, namespace: fine, kind: CronJob, state: healthy}
- {name: prepared, namespace: fine, state: healthy, pod: {initContainers: [{name: init, image: busybox, command: [sleep, "2"]}]}}
- name: optional
  namespace: fine
  state: healthy
  container: {envFrom: [{secretRef: {name: absent, optional: true}}]}
- name: paused-at-rest
  namespace: fine
  state: healthy
  then: [rollout pause deploy/paused-at-rest]
- name: delayed
  namespace: fine
  state: starting
  container: {readinessProbe: {tcpSocket: {port: 80}, initialDelaySeconds: 3600}}
- name: warming
  namespace: fine
  state: starting
  container: {startupProbe: {tcpSocket: {port: 80}, periodSeconds: 5, failureThreshold: 1000}}

# No pod can be made.
- name: privileged
  namespace: strict
  cause: denied
  says: [Pod Security at the level baseline, hostPID]
  pod: {hostPID: true}
- name: forbidden
  kind: DaemonSet
  cause: denied
  says: [ValidatingAdmissionPolicy no-forbidden, not this one]
- {name: hooked, cause: webhook-failing, says: [gone.example.com]}
- name: gpus
  cause: quota
  says: [shop/gpus, example.com/gpu]
  spec: {replicas: 40}
  container: {resources: {limits: {example.com/gpu: 1}}}
- {name: no-requests, namespace: metered, kind: Job, cause: quota, says: [must specify]}
- name: too-large
  namespace: strict
  kind: StatefulSet
  cause: limit-range
  says: [maximum memory usage]
  container: {resources: {limits: {memory: 2Gi}}}
- {name: no-account, cause: missing-service-account, says: [shop/robot], mends: true, pod: {serviceAccountName: robot}}
- {name: no-priority, kind: ReplicaSet, cause: missing-class, says: [PriorityClass urgent], pod: {priorityClassName: urgent}}
- {name: no-runtime, cause: missing-class, says: [RuntimeClass boxed], pod: {runtimeClassName: boxed}}
- name: paused
  cause: paused
  mends: true
  then: [rollout pause deploy/paused, set env deploy/paused A=b]
- {name: born-paused, cause: paused, mends: true, spec: {paused: true}}

# No node.
- {name: gated, kind: Pod, cause: gated, says: [example.com/wait], mends: true, pod: {schedulingGates: [{name: example.com/wait}]}}
- {name: no-scheduler, cause: no-scheduler, says: [nobody], pod: {schedulerName: nobody}}
- {name: huge, cause: unschedulable, says: [Insufficient cpu], container: {resources: {requests: {cpu: 999}}}}
- {name: picky, kind: Job, cause: unschedulable, says: [selector], pod: {nodeSelector: {disk: ssd}}}
- {name: no-claim, cause: missing-claim, says: [shop/absent], volume: {persistentVolumeClaim: {claimName: absent}}}
- name: mistyped
  cause: missing-storage-class
  says: [StorageClass locl, claim mistyped asks for 1Gi, local]
  claim: {storageClassName: locl}
- name: oversized
  cause: no-volume
  says: [shop/oversized, 500Gi, class local, "small, with 5Gi"]
  claim: {storageClassName: local, resources: {requests: {storage: 500Gi}}}
- {name: classless, cause: no-volume, says: [with no class], claim: {}}
- {name: unprovisioned, cause: provisioning-failing, says: [disks.example.com, class cloud], claim: {storageClassName: cloud}}
- name: no-device-claim
  cause: missing-resource-claim
  says: [ResourceClaimTemplate shop/absent]
  pod: {resourceClaims: [{name: gpu, resourceClaimTemplateName: absent}]}
- name: no-device-class
  cause: missing-device-class
  says: [DeviceClass absent.example.com]
  pod: {resourceClaims: [{name: gpu, resourceClaimTemplateName: of-no-class}]}
- name: no-device
  cause: no-device
  says: [gpu]
  pod: {resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]}

# kubelet cannot start it.
- {name: refused, kind: Pod, cause: node-refused, says: [OutOfcpu], pod: {nodeName: node1}, container: {resources: {requests: {cpu: 999}}}}
- name: secret-in-env
  cause: missing-secret
  says: [shop/login]
  spec: {replicas: 2}
  container: {envFrom: [{secretRef: {name: login}}]}
- {name: secret-in-volume, kind: StatefulSet, cause: missing-secret, says: [shop/login], volume: {secret: {secretName: login}}}
- {name: secret-in-env, kind: Service, cause: missing-secret, says: [shop/login]}
- {name: no-config, kind: DaemonSet, cause: missing-config-map, says: [shop/absent], volume: {configMap: {name: absent}}}
- name: key-in-env
  cause: missing-key
  says: [ConfigMap shop/settings has no key colour]
  container: {env: [{name: A, valueFrom: {configMapKeyRef: {name: settings, key: colour}}}]}
- name: key-in-volume
  cause: missing-key
  says: [Secret shop/tls has no key tls.crt]
  volume: {secret: {secretName: tls, items: [{key: tls.crt, path: a}]}}
- {name: no-folder, cause: mount-failing, says: [/absent is not a directory], volume: {hostPath: {path: /absent, type: Directory}}}
- {name: no-handler, cause: sandbox-failing, says: [no runtime for], pod: {runtimeClassName: unhandled}}
- name: no-network
  cause: sandbox-failing
  says: [pod network cannot be set up on node1, bandwidth]
  annotations: {kubernetes.io/ingress-bandwidth: "1"}
- {name: bad-name, cause: invalid-image, says: [Nginx], container: {image: Nginx}}
- {name: bad-tag, cause: image-not-found, says: ["nginx:lastest"], container: {image: "nginx:lastest"}}
- {name: never-pulled, cause: image-not-found, says: [Never], container: {image: hub/nginx, imagePullPolicy: Never}}
- {name: no-login, cause: pull-denied, says: [no imagePullSecrets], container: {image: registry.example/private/nginx}}
- name: lost-login
  cause: missing-secret
  says: [shop/registry, imagePullSecrets]
  container: {image: registry.example/private/busybox}
  pod: {imagePullSecrets: [{name: registry}]}
- name: bad-rollout
  cause: image-not-found
  says: [Revision 1, "containers[main].image: busybox → busybox:next"]
  mends: true
  then: [set image deploy/bad-rollout main=busybox:next]
- name: predecessor
  kind: StatefulSet
  cause: image-not-found
  says: [1 more pod only once predecessor-0 is ready, older template]
  mends: true
  spec: {replicas: 2}
  container: {image: "busybox:first"}
  then: [set image sts/predecessor main=busybox]
- {name: typo, cause: wrong-command, says: [executable file not found, slep], container: {command: [slep, "1"]}}
- {name: as-root, cause: cannot-start, says: [runAsNonRoot], container: {securityContext: {runAsNonRoot: true}}}

# It runs, and is not well.
- name: hung-init
  cause: init-hung
  says: [init container wait, waiting for db]
  pod: {initContainers: [{name: wait, image: busybox, command: [sh, -c, "echo waiting for db; sleep inf"]}]}
- name: failing-init
  cause: crash-loop
  says: [container migrate, no such table]
  pod: {initContainers: [{name: migrate, image: busybox, command: [sh, -c, "echo no such table; exit 1"]}]}
- name: crash
  cause: crash-loop
  # A kubelet that starts a hundred pods tells of a container's end late. The release must not complete before that.
  spec: &unproven {minReadySeconds: 300}
  says: [exit code 3, '\\u001b[2Jout of luck']
  container: {command: [sh, -c, 'seq 5000; printf "\033[2Jout of luck\n"; exit 3']}
- {name: finishes, cause: crash-loop, says: [exit code 0, Job], spec: *unproven, container: {command: ["true"]}}
- name: hungry
  cause: out-of-memory
  says: [32Mi, loading]
  spec: *unproven
  container: {command: [sh, -c, "echo loading; sleep 1; exec tail /dev/zero"], resources: {limits: {memory: 32Mi}}}
- {name: bad-hook, cause: hook-failing, container: {lifecycle: {postStart: {exec: {command: ["false"]}}}}}
- name: not-alive
  cause: killed-by-probe
  says: [liveness, port 81, connection refused]
  spec: *unproven
  container: {livenessProbe: {tcpSocket: {port: 81}, periodSeconds: 2, failureThreshold: 1}}
- name: slow-start
  cause: killed-by-probe
  says: [startup probe]
  container: {startupProbe: {tcpSocket: {port: 81}, periodSeconds: 2, failureThreshold: 1}}
- name: not-ready
  cause: probe-failing
  says: [/healthz from port 81, connection refused]
  container: {readinessProbe: {httpGet: {path: /healthz, port: 81}, periodSeconds: 2}}
- {name: ungated, cause: readiness-gate, says: [example.com/balanced], pod: {readinessGates: [{conditionType: example.com/balanced}]}}

# At its end.
- {name: failed, kind: Pod, cause: pod-failed, says: [exit code 7], pod: {restartPolicy: Never}, container: {command: [sh, -c, exit 7]}}
- name: past-limit
  kind: Job
  cause: job-failed
  says: [backoffLimit of 0, exit code 2, bad input]
  spec: {backoffLimit: 0}
  container: {command: [sh, -c, "echo bad input; exit 2"]}
- {name: late, kind: Job, cause: deadline-exceeded, says: [5 s], spec: {activeDeadlineSeconds: 5}}
- name: nightly
  kind: CronJob
  cause: job-failed
  says: [pod/nightly-1-, exit code 1]
  spec: {backoffLimit: 0}
  container: {command: ["false"]}
  then: [create job nightly-1 --from=cronjob/nightly]
- name: litter
  kind: Pod
  cause: evicted
  says: [exceeds the limit]
  volume: {emptyDir: {sizeLimit: 1Mi}}
  container: {command: [sh, -c, "head -c 3000000 /dev/zero >/data/a; sleep inf"]}
- {name: stranded, cause: node-lost, says: [node2 has stopped reporting], pod: {nodeName: node2}, then: []}
- name: finalized
  kind: Pod
  cause: finalizer
  says: [example.com/keep]
  mends: true
  finalizers: [example.com/keep]
  then: [delete pod finalized --wait=false]
- name: lingering
  cause: grace-period
  says: [Recreate, min left]
  mends: true
  spec: {strategy: {type: Recreate}}
  pod: {terminationGracePeriodSeconds: 3000}
  then: [set env deploy/lingering A=b]

# Services.
- {name: hungy, kind: Service, cause: no-endpoints, says: [app=hungy, app=hungry]}
- {name: gpus, kind: Service, cause: quota}
- {name: named-port, namespace: fine, state: healthy}
- name: named-port
  namespace: fine
  kind: Service
  cause: wrong-port
  says: [port http]
  spec: {ports: [{port: 80, targetPort: http}]}
