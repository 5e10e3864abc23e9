"""Kerberos names and tickets, for the Hadoop providers."""

from __future__ import annotations

import re
import socket
import subprocess

from flowctl.authoring.configuration import conf
from flowctl.authoring.exceptions import AirflowException


def get_components(principal: str | None) -> list[str] | None:
    """`name/instance@REALM` as its three parts."""
    return re.split("[/@]", principal) if principal else None


def get_fqdn(hostname_or_ip: str | None = None) -> str:
    return socket.getfqdn(hostname_or_ip or "")


def replace_hostname_pattern(components: list[str], host: str | None = None) -> str:
    fqdn = get_fqdn() if host in (None, "", "0.0.0.0") else str(host)
    return f"{components[0]}/{fqdn.lower()}@{components[2]}"


def renew_from_kt(principal: str | None, keytab: str, exit_on_fail: bool = True) -> int:
    """Fetch a ticket into `[kerberos] ccache` with `kinit`, and return its exit status."""
    principal = principal or conf.get("kerberos", "principal").replace("_HOST", get_fqdn())
    command = [conf.get("kerberos", "kinit_path", fallback="kinit"), "-k", "-t", keytab]
    if cache := conf.get("kerberos", "ccache", fallback=""):
        command += ["-c", cache]
    status = subprocess.run([*command, principal], check=False).returncode
    if status and exit_on_fail:
        raise AirflowException(f"kinit could not get a ticket for {principal} from {keytab}.")
    return status
