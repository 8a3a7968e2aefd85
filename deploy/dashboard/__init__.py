"""The source of the Grafana dashboard. `make generate` writes its JSON into the chart."""
