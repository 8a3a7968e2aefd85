import json

from .panels import DASHBOARD

print(json.dumps(DASHBOARD, indent=2))
