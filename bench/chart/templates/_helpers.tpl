{{- define "bench.metadata" -}}
metadata:
  name: {{ .name }}
  namespace: {{ .release.Namespace }}
  labels:
    app.kubernetes.io/name: {{ .name }}
    app.kubernetes.io/instance: {{ .release.Name }}
{{- end }}
