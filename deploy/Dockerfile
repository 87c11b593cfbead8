# From the root of the clone: docker build -f deploy/Dockerfile -t smythe-temporal .
ARG PYTHON=3.11

FROM python:${PYTHON}-slim AS build
ARG EXTRAS=embeddings,gemini,postgres,redis,s3,web
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY smythe_temporal smythe_temporal
COPY workflows workflows
COPY activities activities
RUN python -m venv /opt/smythe && /opt/smythe/bin/pip install --no-cache-dir ".[${EXTRAS}]"

FROM python:${PYTHON}-slim
# Add a package for each language that SMYTHE_OCR names, such as tesseract-ocr-deu.
ARG OCR="tesseract-ocr tesseract-ocr-eng"
# tini reaps what MCP servers leave behind, and passes SIGTERM on to the worker alone.
# hadolint ignore=DL3008,SC2086
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini ${OCR} \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 smythe \
    && useradd --uid 10001 --gid 10001 --create-home smythe
COPY --from=build /opt/smythe /opt/smythe
ENV PATH=/opt/smythe/bin:$PATH SMYTHE_HOME=/home/smythe/data PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /app
ENTRYPOINT ["tini", "--", "smythe-temporal"]
CMD ["worker"]
