FROM python:3.12-slim AS build
COPY . /source
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir "/source[redis,web]"

FROM python:3.12-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git git-lfs \
    && git lfs install --system \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home soda
COPY --from=build /opt/venv /opt/venv
COPY workers /app/workers
ENV PATH=/opt/venv/bin:$PATH
WORKDIR /app
USER 10001
CMD ["soda-state", "worker"]
