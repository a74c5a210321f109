{{- $large := eq .Values.size "large" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ $large | ternary 3 1 }}
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
    spec:
      containers:
        - name: cache
          image: memcached:1.6
          resources:
            limits:
              memory: {{ $large | ternary "4Gi" "256Mi" }}
