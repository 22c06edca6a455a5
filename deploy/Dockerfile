# From the top of the clone:
#     docker build -f deploy/Dockerfile -t pushsa .
#     docker build -f deploy/Dockerfile -t pushsa-agent --target agent .
FROM python:3.11-slim AS base
# Compose may run this as any user, who has no home for Matplotlib's and Numba's caches.
ENV PATH=/opt/pushsa/bin:$PATH HOME=/tmp OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
WORKDIR /tmp

FROM python:3.11-slim AS build-agent
WORKDIR /src
COPY requirements.txt ./
COPY agent agent
RUN python -m venv /opt/pushsa \
 && /opt/pushsa/bin/pip install --no-cache-dir --constraint requirements.txt ./agent

FROM base AS agent
COPY --from=build-agent /opt/pushsa /opt/pushsa
USER 1000:1000
ENTRYPOINT ["pushsa-agent"]

FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml requirements.txt README.md LICENSE ./
COPY agent agent
COPY coordinator coordinator
COPY pushsa pushsa
RUN python -m venv /opt/pushsa \
 && /opt/pushsa/bin/pip install --no-cache-dir --constraint requirements.txt .

FROM base
COPY --from=build /opt/pushsa /opt/pushsa
USER 1000:1000
ENTRYPOINT ["pushsa"]
