# A Stack for the Pulumi Kubernetes Operator, version 2, whose project pins Evenkeel in .evenkeel/. The workspace
# downloads the pinned release, so it needs no custom image. Set projectRepo and stack, create the Secret pulumi-token,
# and grant the ServiceAccount access to the objects that the program manages.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shop
  namespace: default
---
# The workspace authenticates the Operator with a TokenReview.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: shop-auth-delegator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:auth-delegator
subjects:
  - kind: ServiceAccount
    name: shop
    namespace: default
---
apiVersion: pulumi.com/v1
kind: Stack
metadata:
  name: shop
  namespace: default
spec:
  serviceAccountName: shop
  projectRepo: https://example.com/shop.git
  branch: main
  stack: example/shop/production
  envRefs:
    PULUMI_ACCESS_TOKEN:
      type: Secret
      secret:
        name: pulumi-token
        key: accessToken
  workspaceTemplate:
    spec:
      # Without access to the download URL, replace `env` with an `image` that is built from Evenkeel's Dockerfile.
      env:
        # This volume outlives a restart of the container.
        - name: EVENKEEL_CACHE_DIR
          value: /share/evenkeel
