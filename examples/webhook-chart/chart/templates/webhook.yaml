{{- $host := printf "%s.%s.svc" .Release.Name .Release.Namespace }}
{{- $ca := genCA "policy-ca" 365 }}
{{- $certificate := genSignedCert $host nil (list $host) 365 $ca }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-tls
type: kubernetes.io/tls
data:
  tls.crt: {{ $certificate.Cert | b64enc }}
  tls.key: {{ $certificate.Key | b64enc }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Name }}
webhooks:
  - name: policy.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    clientConfig:
      caBundle: {{ $ca.Cert | b64enc }}
      service:
        name: {{ .Release.Name }}
        namespace: {{ .Release.Namespace }}
    rules:
      - apiGroups: [example.com]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [policies]
