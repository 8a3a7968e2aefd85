{{- $settings := .Values.prometheusRule -}}
{{- if $settings.enabled -}}
{{- if not (or $settings.selector .Values.serviceMonitor.enabled) }}
{{- fail "prometheusRule needs serviceMonitor.enabled, or prometheusRule.selector to find the series" }}
{{- end }}
{{- $selector := $settings.selector | default (printf "job=%q, namespace=%q" (include "replaystate.name" .) .Release.Namespace) -}}
{{- $group := first (.Files.Get "files/alerts.yaml" | fromYaml).groups -}}
{{- $unused := $settings.overrides -}}
{{- $rules := list -}}
{{- range $rule := $group.rules }}
  {{- $override := get $settings.overrides $rule.alert | default dict }}
  {{- $unused = omit $unused $rule.alert }}
  {{- $expr := $rule.expr | trim | replace `job="replaystate"` $selector }}
  {{- if hasKey $override "threshold" }}
    {{- if not (regexMatch `[<>] [0-9.]+$` $expr) }}{{ fail (printf "%s has no threshold" $rule.alert) }}{{ end }}
    {{- $expr = regexReplaceAll `[0-9.]+$` $expr (toJson $override.threshold | trimAll `"`) }}
  {{- end }}
  {{- $link := $rule.annotations.runbook_url | replace "docs/runbook.md" $settings.runbookUrl }}
  {{- $changes := dict "expr" $expr "labels" (pick $override "severity") "annotations" (dict "runbook_url" $link) }}
  {{- if dig "enabled" true $override }}
    {{- $rules = append $rules (mergeOverwrite $rule $changes (pick $override "for")) }}
  {{- end }}
{{- end }}
{{- with keys $unused }}{{ fail (printf "prometheusRule.overrides: there is no alert %s" (first .)) }}{{ end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "replaystate.metadata" (dict "root" . "labels" $settings.labels) }}
spec:
  groups:
    - name: {{ $group.name }}
      rules:
        {{- toYaml $rules | nindent 8 }}
{{- end }}
