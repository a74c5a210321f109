name: tour
runtime: python
description: Kubernetes objects, manifests, Helm charts and a Helm release, in Python
