# One image for every part. Build yours on top of it, with your agents and their dependencies.
ARG PYTHON_IMAGE=python:3.11-slim-bookworm

FROM ${PYTHON_IMAGE} AS build
WORKDIR /source
COPY requirements requirements
RUN python -m venv /opt/counterfoil \
    && /opt/counterfoil/bin/pip install --no-cache-dir --require-hashes -r requirements/runtime.txt \
    && pip install --no-cache-dir --require-hashes -r requirements/build.txt
COPY . .
RUN pip wheel --no-deps --no-build-isolation --wheel-dir /wheel . \
    && /opt/counterfoil/bin/pip install --no-deps /wheel/*.whl

FROM ${PYTHON_IMAGE}
RUN useradd --uid 10001 --no-create-home counterfoil \
    && install -d -m 700 -o counterfoil /var/lib/counterfoil
COPY --from=build /opt/counterfoil /opt/counterfoil
ENV PATH=/opt/counterfoil/bin:$PATH \
    COUNTERFOIL_HOME=/var/lib/counterfoil \
    COUNTERFOIL_LOG_FORMAT=json
USER 10001
WORKDIR /agents
EXPOSE 8000
ENTRYPOINT ["counterfoil"]
CMD ["web", "--host", "0.0.0.0"]
