apiVersion: v2
name: podpath
description: Each stage between kubectl apply and a running pod, in Rust
type: application
version: 0.3.0
appVersion: "0.3.0"
kubeVersion: ">=1.31.0-0"
annotations:
  artifacthub.io/license: Apache-2.0
