"""Does a kubelet's part with a plain process: the pod's command, environment, files and probes."""

import os
import sys
from base64 import b64decode
from pathlib import Path

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from tests.support.service import CHANNEL_OPTIONS


class Pod:
    """The pod of a Deployment or a Job, with its volumes written under `root`."""

    def __init__(self, cluster, workload, root):
        self._cluster, self._namespace = cluster, workload["metadata"]["namespace"]
        spec = workload["spec"]["template"]["spec"]
        (self._container,) = spec["containers"]
        self.command = self._container["command"]
        self.grace_seconds = spec["terminationGracePeriodSeconds"]
        volumes = {volume["name"]: volume for volume in spec.get("volumes", [])}
        for mount in self._container.get("volumeMounts", []):
            directory = Path(f"{root}{mount['mountPath']}")
            directory.mkdir(parents=True)
            for name, content in self._files(volumes[mount["name"]]).items():
                (directory / name).write_bytes(content)
        self.env = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "HOME": f"{root}/home"}
        for variable in self._container["env"]:
            value = self._value(variable)
            self.env[variable["name"]] = f"{root}{value}" if value.startswith("/") else value

    def passes(self, probe):
        action = self._container[probe]["grpc"]
        with grpc.insecure_channel(f"127.0.0.1:{action['port']}", CHANNEL_OPTIONS) as channel:
            request = HealthCheckRequest(service=action["service"])
            try:
                reply = HealthStub(channel).Check(request, self._container[probe]["timeoutSeconds"])
            except grpc.RpcError:
                return False
        return reply.status == reply.SERVING

    def address(self, port_name):
        ports = {port["name"]: port["containerPort"] for port in self._container["ports"]}
        return f"127.0.0.1:{ports[port_name]}"

    def _secret(self, name):
        data = self._cluster.get(self._namespace, f"secret/{name}")["data"]
        return {key: b64decode(value) for key, value in data.items()}

    def _files(self, volume):
        if source := volume.get("configMap"):
            data = self._cluster.get(self._namespace, f"configmap/{source['name']}")["data"]
            return {name: text.encode() for name, text in data.items()}
        data = self._secret(volume["secret"]["secretName"])
        items = volume["secret"].get("items")
        return {item["path"]: data[item["key"]] for item in items} if items else data

    def _value(self, variable):
        if "value" in variable:
            return variable["value"]
        source = variable["valueFrom"]["secretKeyRef"]
        return self._secret(source["name"])[source["key"]].decode()
