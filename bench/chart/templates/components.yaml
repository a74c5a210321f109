{{- range $index := until (int .Values.components) }}
{{- $name := printf "%s-%d" $.Release.Name $index }}
{{- $metadata := include "bench.metadata" (dict "name" $name "release" $.Release) }}
---
apiVersion: v1
kind: ServiceAccount
{{ $metadata }}
---
apiVersion: v1
kind: ConfigMap
{{ $metadata }}
data:
  LOG_LEVEL: info
---
apiVersion: apps/v1
kind: Deployment
{{ $metadata }}
spec:
  replicas: {{ eq $index 0 | ternary $.Values.replicaCount 1 }}
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ $name }}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: {{ $name }}
    spec:
      containers:
        - name: app
          image: {{ $.Values.image }}
          ports:
            - name: http
              containerPort: 8080
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
---
apiVersion: v1
kind: Service
{{ $metadata }}
spec:
  selector:
    app.kubernetes.io/name: {{ $name }}
  ports:
    - port: 80
      targetPort: http
{{- end }}
