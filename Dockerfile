FROM python:3.12-slim

# Airflow providers to add, as in: --build-arg PROVIDERS="postgres amazon"
ARG PROVIDERS=""

ENV PATH=/opt/flowctl/bin:$PATH
COPY docker/first_start.py /opt/
RUN --mount=type=bind,target=/src,rw \
    python -m venv /opt/flowctl \
    && pip install --no-cache-dir "/src[flower,mysql]" \
    && if [ -n "$PROVIDERS" ]; then \
        UV_NO_CACHE=1 FLOWCTL_HOME=/tmp/build flowctl providers install $PROVIDERS; \
    fi \
    && rm -rf /tmp/build

# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 50000 --create-home flowctl \
    && install -d -o flowctl -m 700 /var/lib/flowctl /passwords \
    && install -d /dags

USER 50000
ENV FLOWCTL_HOME=/var/lib/flowctl
WORKDIR /var/lib/flowctl
EXPOSE 8080
ENTRYPOINT ["flowctl"]
CMD ["standalone", "--host", "0.0.0.0"]
