apiVersion: v2
name: allot
description: A Kubernetes scheduler for shared GPUs
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
