name: tour
runtime: yaml
description: Kubernetes objects, manifests, a Helm chart and a Helm release, in Pulumi YAML

config:
  replicas:
    type: integer
    default: 1

resources:
  cluster:
    type: pulumi:providers:kubernetes
    properties:
      enableServerSideApply: true
      kubeClientSettings:
        timeout: 60

  login:
    type: kubernetes:core/v1:Secret
    properties:
      stringData:
        password: example-only
    options:
      provider: ${cluster}

  web:
    type: kubernetes:apps/v1:Deployment
    properties:
      spec:
        replicas: ${replicas}
        selector:
          matchLabels: { app: web }
        template:
          metadata:
            labels: { app: web }
          spec:
            containers:
              - name: web
                image: nginx:1.27
                envFrom:
                  - secretRef:
                      name: ${login.metadata.name}
    options:
      provider: ${cluster}

  settings:
    type: kubernetes:yaml/v2:ConfigGroup
    properties:
      objs:
        - apiVersion: v1
          kind: ConfigMap
          metadata: { name: settings }
          data: { level: info }
    options:
      provider: ${cluster}

  pages:
    type: kubernetes:helm.sh/v4:Chart
    properties:
      chart: ../release/chart
    options:
      provider: ${cluster}

  sessions:
    type: kubernetes:helm.sh/v3:Release
    properties:
      name: sessions
      chart: ../release/chart
      valueYamlFiles:
        - fn::stringAsset: "size: large"
    options:
      provider: ${cluster}

outputs:
  ready: ${web.status.readyReplicas}
  release: ${sessions.status.status}
