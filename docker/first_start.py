"""Makes the passwords and the key of one Compose installation. Later starts change nothing.

first_start.py PASSWORDS_FOLDER POSTGRES_ADDRESS REDIS_ADDRESS
"""

import secrets
import sys
from pathlib import Path

from cryptography.fernet import Fernet

from flowctl.config import settings
from flowctl.config.home import kept_secret

folder, postgres, redis = Path(sys.argv[1]), *sys.argv[2:]
postgres_password = kept_secret(folder / "postgres", secrets.token_hex)
redis_password = kept_secret(folder / "redis", secrets.token_hex)
kept_secret(folder / "redis.conf", lambda: f'requirepass {redis_password}\nsave ""\n')
kept_secret(
    settings.current().file,
    lambda: (
        f"""\
[core]
fernet_key = {Fernet.generate_key().decode()}

[database]
sql_alchemy_conn = postgresql://flowctl:{postgres_password}@{postgres}/flowctl

[celery]
broker_url = redis://:{redis_password}@{redis}/0
"""
    ),
)
