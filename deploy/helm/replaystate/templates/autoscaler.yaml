{{- if .Values.autoscaling.enabled -}}
{{- if not (dig "requests" "cpu" "" .Values.resources) }}{{ fail "autoscaling needs resources.requests.cpu" }}{{ end -}}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "replaystate.metadata" (dict "root" .) }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "replaystate.name" . }}
  minReplicas: {{ .Values.autoscaling.minReplicas }}
  maxReplicas: {{ .Values.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: {{ .Values.autoscaling.targetCpuUtilization }}
  behavior:
    # A pod that goes takes its cache with it, so they go one at a time.
    scaleDown:
      policies:
        - {type: Pods, value: 1, periodSeconds: 120}
{{- end }}
