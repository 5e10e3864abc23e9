"""Airflow 1.10's wrappers around parts of a pod. Each makes the Kubernetes client's own object."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from flowctl.compat.translations import pod_resources

k8s = import_module("kubernetes.client")  # it comes with the provider


def Volume(name: str, configs: Mapping[str, Any]) -> Any:
    """`configs` has a manifest's keys, such as `persistentVolumeClaim`."""
    arguments = {key: argument for argument, key in k8s.V1Volume.attribute_map.items()}
    return k8s.V1Volume(name=name, **{arguments.get(k, k): v for k, v in configs.items()})


def VolumeMount(name: str, mount_path: str, sub_path: str | None, read_only: bool) -> Any:
    return k8s.V1VolumeMount(
        name=name, mount_path=mount_path, sub_path=sub_path, read_only=read_only
    )


def Port(name: str | None = None, container_port: int | None = None) -> Any:
    return k8s.V1ContainerPort(name=name, container_port=container_port)


def Resources(**amounts: Any) -> Any:
    return pod_resources(amounts)
