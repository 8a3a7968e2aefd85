apiVersion: v1
kind: ServiceAccount
{{ include "replaystate.metadata" (dict "root" . "annotations" .Values.serviceAccount.annotations) }}
automountServiceAccountToken: false
