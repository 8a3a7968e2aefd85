apiVersion: v2
name: replaystate
description: Keeps LLM providers' private reasoning state, and restores it where it is valid
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
