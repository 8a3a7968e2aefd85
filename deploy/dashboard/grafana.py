"""As much of Grafana's dashboard model as the panels need."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

Json = dict[str, Any]

_GRID_WIDTH = 24
_PANEL_HEIGHT = 8
_DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}


def graph(title: str, description: str, unit: str, *queries: str, **named: str) -> Json:
    """A legend is made of the labels that its query groups by, after the query's name if any."""
    series = [("", query) for query in queries] + list(named.items())
    targets = [{"expr": query, "legendFormat": _legend(name, query)} for name, query in series]
    return _panel("timeseries", title, description, unit, targets) | {
        "options": {"tooltip": {"mode": "multi", "sort": "desc"}}
    }


def figure(title: str, description: str, unit: str, query: str, *, width: int) -> Json:
    return _panel("stat", title, description, unit, [{"expr": query, "instant": True}]) | {
        "options": {"colorMode": "none", "reduceOptions": {"calcs": ["lastNotNull"]}},
        "gridPos": {"w": width},
    }


def table(
    title: str,
    description: str,
    unit: str,
    query: str,
    *,
    column: str,
    width: int,
    meanings: Mapping[str, str] | None = None,
) -> Json:
    """One row for each series, the greatest first. `meanings` explain the reasons in place."""
    targets = [{"expr": query, "instant": True, "format": "table"}]
    texts = {value: {"text": f"{value}: {text}"} for value, text in (meanings or {}).items()}
    narrow = {"custom.width": 130}
    # The unit is not the panel's, or it would also format a tenant whose name is a number.
    formats: dict[str, Json] = {
        column: narrow | {"unit": unit, "decimals": 1 if unit == "percentunit" else 0}
    }
    if texts:
        formats |= {"tenant": narrow, "reason": {"mappings": [{"type": "value", "options": texts}]}}
    overrides = [
        {
            "matcher": {"id": "byName", "options": name},
            "properties": [{"id": key, "value": value} for key, value in properties.items()],
        }
        for name, properties in formats.items()
    ]
    columns = {
        "excludeByName": {"Time": True},
        "indexByName": {label: at for at, label in enumerate([*_grouping(query), "Value"])},
        "renameByName": {"Value": column},
    }
    return _panel("table", title, description, unit, targets) | {
        "fieldConfig": {"defaults": {}, "overrides": overrides},
        "options": {"sortBy": [{"displayName": column, "desc": True}]},
        "transformations": [{"id": "organize", "options": columns}],
        "gridPos": {"w": width},
    }


def label_variable(label: str, series: str) -> Json:
    return {
        "name": label,
        "type": "query",
        "datasource": _DATASOURCE,
        "query": f"label_values({series}, {label})",
        "refresh": 2,  # When the time range changes.
        "sort": 1,
        "multi": True,
        "includeAll": True,
        "allValue": ".*",  # Also matches series without the label, as under compose.
        "current": {"text": "All", "value": "$__all"},
    }


def dashboard(
    name: str, variables: Sequence[Json], rows: Mapping[str, Sequence[Sequence[Json]]]
) -> Json:
    """Each row has a title and lines of panels. Panels with no width share a line equally."""
    source = {"name": "datasource", "type": "datasource", "query": "prometheus"}
    return {
        "uid": name,
        "title": name,
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "1m",
        "time": {"from": "now-3h", "to": "now"},
        "templating": {"list": [source, *variables]},
        "panels": [{"id": number} | panel for number, panel in enumerate(_lay_out(rows), 1)],
    }


def _lay_out(rows: Mapping[str, Sequence[Sequence[Json]]]) -> Iterator[Json]:
    y = 0
    for title, lines in rows.items():
        yield {"type": "row", "title": title, "gridPos": {"x": 0, "y": y, "w": _GRID_WIDTH, "h": 1}}
        y += 1
        for line in lines:
            x = 0
            for panel in line:
                w = panel.get("gridPos", {}).get("w", _GRID_WIDTH // len(line))
                yield panel | {"gridPos": {"x": x, "y": y, "w": w, "h": _PANEL_HEIGHT}}
                x += w
            y += _PANEL_HEIGHT


def _panel(kind: str, title: str, description: str, unit: str, targets: list[Json]) -> Json:
    return {
        "type": kind,
        "title": title,
        "description": description,
        "datasource": _DATASOURCE,
        "targets": [{"refId": chr(ord("A") + at)} | each for at, each in enumerate(targets)],
        "fieldConfig": {"defaults": {"unit": unit, "min": 0}, "overrides": []},
    }


def _grouping(query: str) -> list[str]:
    found = re.search(r"by \((.*?)\)", query)
    return [label for label in re.findall(r"\w+", found[1] if found else "") if label != "le"]


def _legend(name: str, query: str) -> str:
    return " ".join([name, *("{{" + label + "}}" for label in _grouping(query))]).strip()
