apiVersion: v1
kind: Service
{{ include "replaystate.metadata" (dict "root" . "annotations" .Values.service.annotations) }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "replaystate.serverSelector" . | nindent 4 }}
  ports:
    - name: grpc
      port: {{ .Values.ports.grpc }}
      targetPort: grpc
      appProtocol: {{ ternary "tls" "grpc" .Values.tls.enabled }}
---
# Names every ready pod, so that a client can keep each thread on the replica that has it cached.
apiVersion: v1
kind: Service
{{ include "replaystate.metadata" (dict "root" . "suffix" "-headless" "labels" (dict "app.kubernetes.io/component" "server")) }}
spec:
  clusterIP: None
  selector:
    {{- include "replaystate.serverSelector" . | nindent 4 }}
  ports:
    - name: grpc
      port: {{ .Values.ports.grpc }}
      targetPort: grpc
      appProtocol: {{ ternary "tls" "grpc" .Values.tls.enabled }}
    - name: metrics
      port: {{ .Values.ports.metrics }}
      targetPort: metrics
      appProtocol: http
