# Build from the repository's root: docker build -f deploy/Dockerfile -t allot:0.2.0 .
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY schemas schemas
COPY runtime runtime
COPY watchers watchers
COPY scheduler scheduler
COPY binders binders
COPY allot allot
# The package links to these.
COPY deploy/helm/allot/files/*-crd.yaml deploy/helm/allot/files/
# Only the sandbox needs what is uninstalled.
RUN python -m venv /opt/allot \
 && /opt/allot/bin/pip install --no-cache-dir -c constraints.txt . \
 && /opt/allot/bin/pip uninstall --yes py-rattler cryptography cffi pycparser pip setuptools

FROM ${BASE}
COPY --from=build /opt/allot /opt/allot
# The roles write no file, so the root file system can be read-only.
# The user has no entry in /etc/passwd, and the Kubernetes client fails on import without a home.
ENV PATH=/opt/allot/bin:$PATH PYTHONDONTWRITEBYTECODE=1 HOME=/
USER 65532:65532
ENTRYPOINT ["allot"]
CMD ["run"]
